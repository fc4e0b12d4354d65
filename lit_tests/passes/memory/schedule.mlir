// RUN: irc-opt %s --pass-pipeline='schedule' --verify-each | filecheck %s

// CHECK-LABEL: @one_branch_at_a_time
// CHECK-NEXT: %wide = graph.constant
// CHECK-NEXT: %a = graph.dense
// CHECK-NEXT: %narrow = graph.constant
// CHECK-NEXT: %c = graph.dense
// CHECK-NEXT: %b = graph.dense
// CHECK-NEXT: %d = graph.dense
func.func @one_branch_at_a_time(%x: tensor<4xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %narrow = graph.constant dense<1.0> : tensor<2x64xf32>
  %wide = graph.constant dense<1.0> : tensor<64x4xf32>
  %a = graph.dense %x, %wide : tensor<64xf32>
  %b = graph.dense %x, %wide {clamp = [0, 6]} : tensor<64xf32>
  %c = graph.dense %a, %narrow : tensor<2xf32>
  %d = graph.dense %b, %narrow : tensor<2xf32>
  return %c, %d : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @scratch_counts
// CHECK: %hungry = graph.dense
// CHECK: %modest = graph.dense
func.func @scratch_counts(%x: tensor<4xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %w = graph.constant dense<1.0> : tensor<8x4xf32>
  %modest = graph.dense %x, %w : tensor<8xf32>
  %hungry = graph.dense %x, %w {irc.scratch_bytes = 1000} : tensor<8xf32>
  return %modest, %hungry : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @a_tie_keeps_the_order
// CHECK: %first = graph.dense
// CHECK: %second = graph.dense
func.func @a_tie_keeps_the_order(%x: tensor<4xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %w = graph.constant dense<1.0> : tensor<8x4xf32>
  %first = graph.dense %x, %w : tensor<8xf32>
  %second = graph.dense %x, %w : tensor<8xf32>
  return %second, %first : tensor<8xf32>, tensor<8xf32>
}
