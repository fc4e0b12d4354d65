// RUN: irc-opt %s --pass-pipeline='fuse-tables' --verify-each | filecheck %s

// Entries for negative values come last.
// CHECK-LABEL: @diamond
// CHECK-NEXT: %[[T:.*]] = graph.constant dense<[0, 2, 14, 60, 0, 0]> : tensor<6xi32>
// CHECK-NEXT: graph.gather %[[T]], %x {axis = 0} : tensor<4xi32>
// CHECK-NEXT: return
func.func @diamond(%x: tensor<4xi64> {irc.assumed = [-2, 3]}) -> tensor<4xi32> {
  %f = graph.cast %x : tensor<4xf64>
  %e = graph.exp %f : tensor<4xf64>
  %m = graph.mul %e, %f : tensor<4xf64>
  %y = graph.cast %m : tensor<4xi32>
  return %y : tensor<4xi32>
}

// CHECK-LABEL: @section_for_each_constant
// CHECK: graph.constant dense<[0, 3, 0]> : tensor<3xi32>
// CHECK: graph.constant dense<[5, 5, 6, 25, 27, 30]> : tensor<6xi8>
// CHECK-NEXT: graph.gather
func.func @section_for_each_constant(%x: tensor<3xi8> {irc.assumed = [10, 12]}) -> tensor<3xi8> {
  %f = graph.cast %x : tensor<3xf32>
  %c = graph.constant dense<[0.5, 2.5, 0.5]> : tensor<3xf32>
  %m = graph.mul %f, %c : tensor<3xf32>
  %y = graph.cast %m : tensor<3xi8>
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @two_inputs
// CHECK-NOT: graph.gather
// CHECK: return
func.func @two_inputs(%x: tensor<4xi8>, %y: tensor<4xi8>) -> tensor<4xi8> {
  %f = graph.cast %x : tensor<4xf32>
  %g = graph.cast %y : tensor<4xf32>
  %q = graph.div %f, %g : tensor<4xf32>
  %z = graph.cast %q : tensor<4xi8>
  return %z : tensor<4xi8>
}

// CHECK-LABEL: @too_wide
// CHECK-NOT: graph.gather
// CHECK: return
func.func @too_wide(%x: tensor<4xi32> {irc.assumed = [0, 65536]}) -> tensor<4xi32> {
  %f = graph.cast %x : tensor<4xf64>
  %r = graph.sqrt %f : tensor<4xf64>
  %y = graph.cast %r : tensor<4xi32>
  return %y : tensor<4xi32>
}

// Each element meets another, so no function of one value will do.
// CHECK-LABEL: @mixes_elements
// CHECK-NOT: graph.gather
// CHECK: return
func.func @mixes_elements(%x: tensor<2x2xi8>) -> tensor<2x2xi8> {
  %f = graph.cast %x : tensor<2x2xf32>
  %t = graph.transpose %f {permutation = [1, 0]} : tensor<2x2xf32>
  %s = graph.sub %f, %t : tensor<2x2xf32>
  %y = graph.cast %s : tensor<2x2xi8>
  return %y : tensor<2x2xi8>
}
