// RUN: irc-opt %s --pass-pipeline='fuse-padding' --verify-each | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32, 0.01>

// CHECK-LABEL: @convolution_and_average
// CHECK-NEXT: graph.constant
// CHECK-NEXT: graph.conv2d %x, %w {pads = [2, 0, 0, 1], layer = "conv"}
// CHECK-NEXT: graph.avg_pool2d %x {pads = [1, 0, 0, 1], window = [2, 2], count_pads = true}
func.func @convolution_and_average(%x: tensor<1x3x3x1x!a>) -> (tensor<1x4x3x1x!a>, tensor<1x3x3x1x!a>) {
  %w = graph.constant dense<20> : tensor<1x2x2x1x!w>
  %0 = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 1, 0], value = -3} : tensor<1x4x4x1x!a>
  %1 = graph.conv2d %0, %w {pads = [1, 0, 0, 0], layer = "conv"} : tensor<1x4x3x1x!a>
  %2 = graph.avg_pool2d %0 {window = [2, 2]} : tensor<1x3x3x1x!a>
  return %1, %2 : tensor<1x4x3x1x!a>, tensor<1x3x3x1x!a>
}

// CHECK-LABEL: @maximum_after_relu
// CHECK-NEXT: graph.clamp
// CHECK-NEXT: graph.max_pool2d %{{.*}} {pads = [1, 0, 0, 1], window = [2, 2]}
func.func @maximum_after_relu(%x: tensor<1x3x3x1x!a>) -> tensor<1x3x3x1x!a> {
  %0 = graph.clamp %x {clamp = [-3, inf]} : tensor<1x3x3x1x!a>
  %1 = graph.pad %0 {before = [0, 1, 0, 0], after = [0, 0, 1, 0], value = -3} : tensor<1x4x4x1x!a>
  %2 = graph.max_pool2d %1 {window = [2, 2]} : tensor<1x3x3x1x!a>
  return %2 : tensor<1x3x3x1x!a>
}

// CHECK-LABEL: @padding_could_be_the_maximum
// CHECK-NEXT: graph.pad
func.func @padding_could_be_the_maximum(%x: tensor<1x3x3x1x!a>) -> tensor<1x3x3x1x!a> {
  %0 = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 1, 0], value = -3} : tensor<1x4x4x1x!a>
  %1 = graph.max_pool2d %0 {window = [2, 2]} : tensor<1x3x3x1x!a>
  return %1 : tensor<1x3x3x1x!a>
}

// CHECK-LABEL: @window_of_only_padding
// CHECK-NEXT: graph.pad
func.func @window_of_only_padding(%x: tensor<1x3x3x1x!a>) -> tensor<1x4x2x1x!a> {
  %0 = graph.pad %x {before = [0, 2, 0, 0], after = [0, 0, 0, 0], value = -128} : tensor<1x5x3x1x!a>
  %1 = graph.max_pool2d %0 {window = [2, 2]} : tensor<1x4x2x1x!a>
  return %1 : tensor<1x4x2x1x!a>
}

// CHECK-LABEL: @average_with_uncounted_padding
// CHECK-NEXT: graph.pad
func.func @average_with_uncounted_padding(%x: tensor<1x3x3x1x!a>) -> tensor<1x3x3x1x!a> {
  %0 = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 0, 0], value = -3} : tensor<1x4x3x1x!a>
  %1 = graph.avg_pool2d %0 {window = [2, 2], pads = [0, 1, 0, 0]} : tensor<1x3x3x1x!a>
  return %1 : tensor<1x3x3x1x!a>
}

// CHECK-LABEL: @not_the_zero_point
// CHECK: graph.pad
func.func @not_the_zero_point(%x: tensor<1x3x3x1x!a>) -> tensor<1x3x3x1x!a> {
  %w = graph.constant dense<20> : tensor<1x2x2x1x!w>
  %0 = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 1, 0], value = 0} : tensor<1x4x4x1x!a>
  %1 = graph.conv2d %0, %w : tensor<1x3x3x1x!a>
  return %1 : tensor<1x3x3x1x!a>
}

// CHECK-LABEL: @channels
// CHECK: graph.pad
func.func @channels(%x: tensor<1x3x3x1x!a>) -> tensor<1x2x2x1x!a> {
  %w = graph.constant dense<20> : tensor<1x2x2x2x!w>
  %0 = graph.pad %x {before = [0, 0, 0, 1], after = [0, 0, 0, 0], value = -3} : tensor<1x3x3x2x!a>
  %1 = graph.conv2d %0, %w : tensor<1x2x2x1x!a>
  return %1 : tensor<1x2x2x1x!a>
}

// CHECK-LABEL: @needed_padded_anyway
// CHECK: graph.avg_pool2d %padded
func.func @needed_padded_anyway(%x: tensor<1x3x3x1x!a>) -> (tensor<1x4x4x1x!a>, tensor<1x3x3x1x!a>) {
  %padded = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 1, 0], value = -3} : tensor<1x4x4x1x!a>
  %0 = graph.avg_pool2d %padded {window = [2, 2]} : tensor<1x3x3x1x!a>
  return %padded, %0 : tensor<1x4x4x1x!a>, tensor<1x3x3x1x!a>
}

// CHECK-LABEL: @one_dimension
// CHECK-NOT: graph.pad
// CHECK: graph.conv2d {{.*}} {pads = [2, 0, 0, 0]}
func.func @one_dimension(%x: tensor<1x6x2xf32>) -> tensor<1x6x1x2xf32> {
  %w = graph.constant dense<0.5> : tensor<2x3x1x2xf32>
  %0 = graph.pad %x {before = [0, 2, 0], after = [0, 0, 0], value = 0} : tensor<1x8x2xf32>
  %1 = graph.reshape %0 : tensor<1x8x1x2xf32>
  %2 = graph.conv2d %1, %w : tensor<1x6x1x2xf32>
  return %2 : tensor<1x6x1x2xf32>
}

// CHECK-LABEL: @transposed_convolution_crops_with_its_pads
// CHECK: graph.pad
func.func @transposed_convolution_crops_with_its_pads(%x: tensor<1x2x2x1xf32>) -> tensor<1x4x3x1xf32> {
  %w = graph.constant dense<0.5> : tensor<1x2x2x1xf32>
  %0 = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 0, 0], value = 0} : tensor<1x3x2x1xf32>
  %1 = graph.conv_transpose2d %0, %w : tensor<1x4x3x1xf32>
  return %1 : tensor<1x4x3x1xf32>
}
