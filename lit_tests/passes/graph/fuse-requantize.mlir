// RUN: irc-opt %s --pass-pipeline='fuse-requantize' --verify-each | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32:0, {0.25, 0.125}>
!sum = !quant.uniform<i32:f32:1, {0.125, 0.0625}>
!nearly = !quant.uniform<i32:f32:1, {0.125, 0.06250001}>

// CHECK-LABEL: @same_multipliers
// CHECK: graph.dense %x, %w {rounding = half_even, clamp = [-3, 90], layer = "fc"} : tensor<9x2x!quant.uniform<i8
// CHECK-NEXT: return
func.func @same_multipliers(%x: tensor<9x2x!a>) -> tensor<9x2x!a> {
  %w = graph.constant dense<[[1, 2], [-3, 4]]> : tensor<2x2x!w>
  %0 = graph.dense %x, %w {layer = "fc"} : tensor<9x2x!sum>
  %1 = graph.requantize %0 {rounding = half_even, clamp = [-3, 90], layer = "scale"} : tensor<9x2x!a>
  return %1 : tensor<9x2x!a>
}

// CHECK-LABEL: @nearly_the_same_multipliers
// CHECK: graph.requantize
func.func @nearly_the_same_multipliers(%x: tensor<9x2x!a>) -> tensor<9x2x!a> {
  %w = graph.constant dense<[[1, 2], [-3, 4]]> : tensor<2x2x!w>
  %0 = graph.dense %x, %w : tensor<9x2x!nearly>
  %1 = graph.requantize %0 : tensor<9x2x!a>
  return %1 : tensor<9x2x!a>
}

// CHECK-LABEL: @clamped_sums
// CHECK: graph.requantize
func.func @clamped_sums(%x: tensor<9x2x!a>) -> tensor<9x2x!a> {
  %w = graph.constant dense<[[1, 2], [-3, 4]]> : tensor<2x2x!w>
  %0 = graph.dense %x, %w {clamp = [-50, 50]} : tensor<9x2x!sum>
  %1 = graph.requantize %0 : tensor<9x2x!a>
  return %1 : tensor<9x2x!a>
}

// CHECK-LABEL: @rounded_twice
// CHECK: graph.requantize
func.func @rounded_twice(%x: tensor<9x2x!a>) -> tensor<9x2x!quant.uniform<i8:f32, 0.7>> {
  %w = graph.constant dense<[[1, 2], [-3, 4]]> : tensor<2x2x!w>
  %0 = graph.dense %x, %w : tensor<9x2x!a>
  %1 = graph.requantize %0 : tensor<9x2x!quant.uniform<i8:f32, 0.7>>
  return %1 : tensor<9x2x!quant.uniform<i8:f32, 0.7>>
}
