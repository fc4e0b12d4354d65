// RUN: irc-opt %s --split-input-file --verify-diagnostics

loop.func @f(%p: !loop.const_ptr, %i: index, %v: i8) do {
  // expected-error @+1 {{a writable pointer}}
  loop.store %v, %p, %i
}

// -----

loop.func @f(%a: i32, %b: i16) do {
  // expected-error @+1 {{must have one type}}
  %0 = loop.add %a, %b : i32
}

// -----

loop.func @f(%a: f32) do {
  // expected-error @+1 {{not defined on f32}}
  %0 = loop.shl %a, %a : f32
}

// -----

loop.func @f(%n: index) do {
  loop.for %i = %n to %n do {
    %0 = loop.add %i, %i : index
  }
  // expected-error @+1 {{used before its definition}}
  %1 = loop.add %0, %n : index
}

// -----

loop.func @f(%a: vector<4xi8>) do {
  // expected-error @+1 {{a pick is outside}}
  %0 = loop.shuffle %a, %a {picks = [0, 8]} : vector<2xi8>
}

// -----

loop.func @f() do {
  // expected-error @+1 {{is not a function defined above}}
  loop.call @f
}
loop.model {target = "c", arena_bytes = 0}

// -----

// expected-error @+1 {{cannot stand inside}}
loop.func @f() do {
  %0 = graph.constant dense<1> : tensor<1xi8>
}
