// RUN: irc-opt %s --pass-pipeline='hoist-activations' --verify-each | filecheck %s

// CHECK-LABEL: @after_a_layer
// CHECK: graph.dense
// CHECK-NEXT: graph.constant {{.*}} : tensor<3xf32>
// CHECK-NEXT: graph.prelu {{.*}} : tensor<4x3xf32>
// CHECK-NEXT: graph.silu {{.*}} : tensor<4x3xf32>
// CHECK-NEXT: graph.transpose
func.func @after_a_layer(%x: tensor<4x2xf32>, %w: tensor<3x2xf32>) -> tensor<3x4xf32> {
  %slopes = graph.constant dense<[[0.1], [0.2], [0.3]]> : tensor<3x1xf32>
  %0 = graph.dense %x, %w : tensor<4x3xf32>
  %1 = graph.transpose %0 {permutation = [1, 0]} : tensor<3x4xf32>
  %2 = graph.prelu %1, %slopes : tensor<3x4xf32>
  %3 = graph.silu %2 : tensor<3x4xf32>
  return %3 : tensor<3x4xf32>
}

// CHECK-LABEL: @shared
// CHECK: graph.reshape
// CHECK-NEXT: graph.silu
func.func @shared(%x: tensor<4x2xf32>, %w: tensor<3x2xf32>) -> (tensor<12xf32>, tensor<12xf32>) {
  %0 = graph.dense %x, %w : tensor<4x3xf32>
  %1 = graph.reshape %0 : tensor<12xf32>
  %2 = graph.silu %1 : tensor<12xf32>
  return %1, %2 : tensor<12xf32>, tensor<12xf32>
}
