// RUN: irc-opt %s --pass-pipeline='equalize{capabilities=affine}' --verify-each | filecheck %s
// RUN: irc-opt %s --pass-pipeline='equalize{always=true}' --verify-each | filecheck %s

!row = tensor<1x2xf32>
!matrix = tensor<2x2xf32>

// CHECK-LABEL: @through_relu
// CHECK-NEXT: graph.constant dense<{{\[+}}64.0, -64.0], [64.0, 64.0]]>
// CHECK-NEXT: graph.constant dense<[2.0, 64.0]>
// CHECK: graph.constant dense<{{\[+}}1.0, 1.0], [-1.0, 1.0]]>
func.func @through_relu(%x: !row) -> !row {
  %w = graph.constant dense<[[64.0, -64.0], [1.0, 1.0]]> : !matrix
  %b = graph.constant dense<[2.0, 1.0]> : tensor<2xf32>
  %v = graph.constant dense<[[1.0, 64.0], [-1.0, 64.0]]> : !matrix
  %0 = graph.dense %x, %w, %b : !row
  %1 = graph.clamp %0 {clamp = [0, inf]} : !row
  %2 = graph.dense %1, %v : !row
  return %2 : !row
}

// CHECK-LABEL: @not_through_relu6
// CHECK-NEXT: graph.constant dense<{{\[+}}64.0, -64.0], [1.0, 1.0]]>
func.func @not_through_relu6(%x: !row) -> !row {
  %w = graph.constant dense<[[64.0, -64.0], [1.0, 1.0]]> : !matrix
  %v = graph.constant dense<[[1.0, 64.0], [-1.0, 64.0]]> : !matrix
  %0 = graph.dense %x, %w {clamp = [0, 6]} : !row
  %1 = graph.dense %0, %v : !row
  return %1 : !row
}

// CHECK-LABEL: @not_where_the_tensor_is_an_output
// CHECK-NEXT: graph.constant dense<{{\[+}}64.0, -64.0], [1.0, 1.0]]>
func.func @not_where_the_tensor_is_an_output(%x: !row) -> (!row, !row) {
  %w = graph.constant dense<[[64.0, -64.0], [1.0, 1.0]]> : !matrix
  %v = graph.constant dense<[[1.0, 64.0], [-1.0, 64.0]]> : !matrix
  %0 = graph.dense %x, %w : !row
  %1 = graph.dense %0, %v : !row
  return %0, %1 : !row, !row
}
