// RUN: irc-opt %s --pass-pipeline='fuse-top-k' --verify-each | filecheck %s

// CHECK-LABEL: @values_and_indices
// CHECK-NEXT: %[[V:.*]], %[[I:.*]] = graph.top_k %x {count = 3, largest = false, layer = "best"} : tensor<2x3xf32>, tensor<2x3xi64>
// CHECK-NEXT: %next = graph.add %[[I]], %[[I]]
// CHECK-NEXT: return %[[V]], %next
func.func @values_and_indices(%x: tensor<2x8xf32>) -> (tensor<2x3xf32>, tensor<2x3xi64>) {
  %i = graph.top_indices %x {count = 3, largest = false, layer = "best"} : tensor<2x3xi64>
  %next = graph.add %i, %i : tensor<2x3xi64>
  %v = graph.gather_elements %x, %i {axis = 1, layer = "best"} : tensor<2x3xf32>
  return %v, %next : tensor<2x3xf32>, tensor<2x3xi64>
}

// CHECK-LABEL: @values_of_another_tensor
// CHECK-NEXT: graph.top_indices
// CHECK-NEXT: graph.gather_elements
func.func @values_of_another_tensor(%x: tensor<2x8xf32>, %y: tensor<2x8xf32>) -> tensor<2x3xf32> {
  %i = graph.top_indices %x {count = 3} : tensor<2x3xi32>
  %v = graph.gather_elements %y, %i {axis = 1} : tensor<2x3xf32>
  return %v : tensor<2x3xf32>
}

// CHECK-LABEL: @along_another_axis
// CHECK-NEXT: graph.top_indices
// CHECK-NEXT: graph.gather_elements
func.func @along_another_axis(%x: tensor<4x4xi8>) -> tensor<4x2xi8> {
  %i = graph.top_indices %x {count = 2} : tensor<4x2xi32>
  %v = graph.gather_elements %x, %i {axis = 0} : tensor<4x2xi8>
  return %v : tensor<4x2xi8>
}
