// RUN: irc-opt %s --split-input-file --verify-diagnostics --emit fhe

!q = !quant.uniform<i8:f32, 0.5>
func.func @main(%x: tensor<1x2x!q>) -> tensor<1x1x!q> {
  %w = graph.constant dense<[[100, -90]]> : tensor<1x2x!q>
  // expected-error @below {{layer 'wide': graph.dense: this needs a table, whose argument may be -24230..24220, which takes 16 bits, and the limit is 10; use fewer bits}}
  %y = graph.dense %x, %w {layer = "wide"} : tensor<1x1x!q>
  return %y : tensor<1x1x!q>
}

// -----

func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  // expected-error @below {{input 'input0': a value may be -2147483648..2147483647, which takes 32 bits, and the limit is 24}}
  %y = graph.neg %x : tensor<2xi32>
  return %y : tensor<2xi32>
}

// -----

func.func @main(%x: tensor<2xi8>, %y: tensor<2xi8>) -> tensor<2xi8> {
  // expected-error @below {{several encrypted values, which together take 16 bits, and the limit is 10; use fewer bits, or for a product leave}}
  %z = graph.mul %x, %y : tensor<2xi8>
  return %z : tensor<2xi8>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{input 'input0': floats cannot be encrypted; take integers, or quantise the model}}
  %y = graph.tanh %x : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<2xi8> {irc.assumed = [0, 3]}) -> tensor<i8> {
  %whole = graph.cast %x : tensor<2xf32>
  %f = graph.tanh %whole : tensor<2xf32>
  // expected-error @below {{only elementwise ops on floats can become a table}}
  %s = graph.sum %f {axes = [0]} : tensor<f32>
  %y = graph.cast %s : tensor<i8>
  return %y : tensor<i8>
}

// -----

!share = !quant.uniform<i8:f32, 0.00390625:-128>
func.func @main(%x: tensor<1x2x!quant.uniform<i2:f32, 0.5>>) -> tensor<1x2x!share> {
  // expected-error @below {{graph.softmax: this cannot be done under encryption; leave it out and do it after decrypting}}
  %y = graph.softmax %x : tensor<1x2x!share>
  return %y : tensor<1x2x!share>
}

// -----

func.func @main(%x: tensor<4xi8>, %i: tensor<1xi8> {irc.assumed = [0, 3]}) -> tensor<1xi8> {
  // expected-error @below {{only a constant of rank 1 can be indexed by an input}}
  %y = graph.gather %x, %i {axis = 0} : tensor<1xi8>
  return %y : tensor<1xi8>
}

// -----

func.func @main(%x: tensor<2xi8>) -> tensor<2xi8> {
  // expected-error @below {{keeps no state}}
  %s = graph.state dense<0> {key = "s"} : tensor<2xi8>
  %y = graph.add %x, %s : tensor<2xi8>
  %w = graph.assign %s, %y : tensor<2xi8>
  return %y : tensor<2xi8>
}
