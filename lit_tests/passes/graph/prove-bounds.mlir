// RUN: irc-opt %s --pass-pipeline='prove-bounds' --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @chain
// CHECK-NEXT: graph.sub %x, %y {irc.proved = [-3 : i64, 11 : i64]}
// CHECK-NEXT: graph.mul %d, %d {irc.proved = [0 : i64, 121 : i64]}
// CHECK-NEXT: graph.sum %square {axes = [0], irc.proved = [0 : i64, 484 : i64]}
func.func @chain(%x: tensor<4xi32> {irc.assumed = [0, 9]}, %y: tensor<4xi32> {irc.assumed = [-2, 3]}) -> tensor<i32> {
  %d = graph.sub %x, %y : tensor<4xi32>
  %square = graph.mul %d, %d : tensor<4xi32>
  %sum = graph.sum %square {axes = [0]} : tensor<i32>
  return %sum : tensor<i32>
}

// A sum that may wrap can be anything, and what was only measured proves nothing.
// CHECK-LABEL: @wraps
// CHECK-NEXT: graph.add %x, %y {irc.proved = [-128 : i64, 127 : i64]}
// CHECK-NEXT: graph.cast %z {irc.proved = [0 : i64, 255 : i64]}
func.func @wraps(%x: tensor<4xi8> {irc.assumed = [0, 99]}, %y: tensor<4xi8> {irc.assumed = [0, 99]},
                 %z: tensor<4xui8> {irc.measured = [0, 1]}) -> (tensor<4xi8>, tensor<4xi32>) {
  %sum = graph.add %x, %y : tensor<4xi8>
  %wide = graph.cast %z : tensor<4xi32>
  return %sum, %wide : tensor<4xi8>, tensor<4xi32>
}

// CHECK-LABEL: @index_inside
// CHECK: graph.gather %t, %x {axis = 0, irc.proved = [5 : i64, 7 : i64]}
func.func @index_inside(%x: tensor<4xi8> {irc.assumed = [-1, 0]}) -> tensor<4xi8> {
  %t = graph.constant dense<[5, 99, 7]> : tensor<3xi8>
  %y = graph.gather %t, %x {axis = 0, irc.checked = "domain"} : tensor<4xi8>
  return %y : tensor<4xi8>
}

// -----

func.func @index_outside(%x: tensor<4xi8> {irc.assumed = [0, 3]}) -> tensor<4xi8> {
  %t = graph.constant dense<[5, 99, 7]> : tensor<3xi8>
  // expected-error @below {{the index may be 0..3, but there are 3 entries}}
  %y = graph.gather %t, %x {axis = 0, irc.checked = "domain"} : tensor<4xi8>
  return %y : tensor<4xi8>
}

// -----

// expected-error @below {{irc.assumed must be [low, high], in values of int8}}
func.func @malformed(%x: tensor<4xi8> {irc.assumed = [0, 300]}) -> tensor<4xi8> {
  return %x : tensor<4xi8>
}
