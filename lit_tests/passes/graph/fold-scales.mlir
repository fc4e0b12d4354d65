// RUN: irc-opt %s --pass-pipeline='fold-scales' --verify-each | filecheck %s

!row = tensor<3x2xf32>
!image = tensor<1x3x3x2xf32>
!a = !quant.uniform<i8:f32, 0.5:-3>

// CHECK-LABEL: @batch_norm_after
// CHECK-NEXT: graph.constant dense<{{\[+}}2.0, 4.0], [9.0, 12.0]]>
// CHECK-NEXT: graph.constant dense<[2.0, 3.0]
// CHECK-NEXT: graph.dense {{.*}} {clamp = [0, inf], layer = "fc"}
// CHECK-NEXT: return
func.func @batch_norm_after(%x: !row) -> !row {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %c = graph.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %0 = graph.dense %x, %w {layer = "fc"} : !row
  %1 = graph.mul %c, %0 {layer = "norm"} : !row
  %2 = graph.add %1, %c {clamp = [0, inf], layer = "norm"} : !row
  return %2 : !row
}

// CHECK-LABEL: @before_two_layers
// CHECK-NOT: graph.sub
// CHECK-NOT: graph.div
// CHECK: graph.dense %x
// CHECK: graph.depthwise_conv2d %x
func.func @before_two_layers(%x: !image) -> (!image, tensor<1x2x2x4xf32>) {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %v = graph.constant dense<0.5> : tensor<1x2x2x4xf32>
  %c = graph.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %0 = graph.sub %c, %x : !image
  %1 = graph.div %0, %c : !image
  %2 = graph.dense %1, %w : !image
  %3 = graph.depthwise_conv2d %1, %v : tensor<1x2x2x4xf32>
  return %2, %3 : !image, tensor<1x2x2x4xf32>
}

// CHECK-LABEL: @padding_takes_the_scale_but_not_the_shift
// CHECK: %[[S:.*]] = graph.sub %x
// CHECK-NEXT: graph.constant
// CHECK-NEXT: graph.conv2d %[[S]]
func.func @padding_takes_the_scale_but_not_the_shift(%x: !image) -> !image {
  %w = graph.constant dense<0.5> : tensor<2x3x3x2xf32>
  %c = graph.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %0 = graph.sub %x, %c : !image
  %1 = graph.div %0, %c : !image
  %2 = graph.conv2d %1, %w {pads = [1, 1, 1, 1]} : !image
  return %2 : !image
}

// CHECK-LABEL: @transposed_convolution
// CHECK: graph.add %x
// CHECK: graph.conv_transpose2d
// CHECK-NEXT: return
func.func @transposed_convolution(%x: !image) -> tensor<1x4x4x2xf32> {
  %w = graph.constant dense<0.5> : tensor<2x2x2x2xf32>
  %c = graph.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %0 = graph.add %x, %c : !image
  %1 = graph.conv_transpose2d %0, %w : tensor<1x4x4x2xf32>
  %2 = graph.mul %1, %c : tensor<1x4x4x2xf32>
  return %2 : tensor<1x4x4x2xf32>
}

// CHECK-LABEL: @clamped_per_row_or_reciprocal
// CHECK: graph.mul
// CHECK: graph.mul
// CHECK: graph.div
func.func @clamped_per_row_or_reciprocal(%x: !row) -> (!row, !row, !row) {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %c = graph.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %rows = graph.constant dense<[2.0, 3.0, 4.0]> : tensor<3x1xf32>
  %0 = graph.dense %x, %w {clamp = [0, 6]} : !row
  %1 = graph.mul %0, %c : !row
  %2 = graph.dense %x, %w : !row
  %3 = graph.mul %2, %rows : !row
  %4 = graph.dense %x, %w : !row
  %5 = graph.div %c, %4 : !row
  return %1, %3, %5 : !row, !row, !row
}

// CHECK-LABEL: @a_shift_is_judged_with_its_scale
// CHECK-NOT: graph.sub
// CHECK-NOT: graph.div
// CHECK: graph.dense %x
func.func @a_shift_is_judged_with_its_scale(%x: !row) -> !row {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %c = graph.constant dense<127.5> : tensor<2xf32>
  %0 = graph.sub %x, %c : !row
  %1 = graph.div %0, %c : !row
  %2 = graph.dense %1, %w : !row
  return %2 : !row
}

// CHECK-LABEL: @shifts_that_would_cancel
// CHECK: graph.sub %x
// CHECK-NEXT: graph.div
// CHECK-NEXT: graph.dense
// CHECK-NEXT: graph.sub %x
// CHECK-NEXT: graph.mul
// CHECK-NEXT: graph.dense
// CHECK-NEXT: graph.sub %x
// CHECK-NEXT: graph.dense
func.func @shifts_that_would_cancel(%x: !row) -> (!row, !row, !row) {
  %w = graph.constant dense<1.0e-05> : tensor<2x2xf32>
  %steep = graph.constant dense<1.0e+04> : tensor<2x2xf32>
  %large = graph.constant dense<[0.0, 101325.0]> : tensor<2xf32>
  %two = graph.constant dense<2.0> : tensor<2xf32>
  %0 = graph.sub %x, %large : !row
  %1 = graph.div %0, %two : !row
  %2 = graph.dense %1, %w : !row
  %3 = graph.sub %x, %two : !row
  %4 = graph.mul %3, %large : !row
  %5 = graph.dense %4, %w : !row
  %6 = graph.sub %x, %two : !row
  %7 = graph.dense %6, %steep : !row
  return %2, %5, %7 : !row, !row, !row
}

// CHECK-LABEL: @a_large_bias_is_not_scaled
// CHECK: graph.dense %x
// CHECK-NEXT: graph.div
func.func @a_large_bias_is_not_scaled(%x: !row) -> !row {
  %w = graph.constant dense<0.5> : tensor<2x2xf32>
  %mean = graph.constant dense<101325.0> : tensor<2xf32>
  %c = graph.constant dense<3.0> : tensor<2xf32>
  %0 = graph.dense %x, %w : !row
  %1 = graph.sub %0, %mean : !row
  %2 = graph.div %1, %c : !row
  return %2 : !row
}

// CHECK-LABEL: @weights_that_would_overflow_or_vanish
// CHECK: graph.mul
// CHECK: graph.div
func.func @weights_that_would_overflow_or_vanish(%x: !row) -> (!row, !row) {
  %large = graph.constant dense<1.0e+21> : tensor<2x2xf32>
  %small = graph.constant dense<1.0e-21> : tensor<2x2xf32>
  %c = graph.constant dense<1.0e+21> : tensor<2xf32>
  %0 = graph.tanh %x : !row
  %1 = graph.dense %0, %small : !row
  %2 = graph.tanh %1 : !row
  %3 = graph.mul %2, %c : !row
  %4 = graph.dense %3, %large : !row
  %5 = graph.div %x, %c : !row
  %6 = graph.dense %5, %small : !row
  return %4, %6 : !row, !row
}

// CHECK-LABEL: @quantised
// CHECK: graph.mul
func.func @quantised(%x: tensor<3x2x!a>) -> tensor<3x2x!a> {
  %w = graph.constant dense<1> : tensor<2x2x!a>
  %c = graph.constant dense<[2, 3]> : tensor<2x!a>
  %0 = graph.dense %x, %w : tensor<3x2x!a>
  %1 = graph.mul %0, %c : tensor<3x2x!a>
  return %1 : tensor<3x2x!a>
}
