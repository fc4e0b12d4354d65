// RUN: irc-opt %s --pass-pipeline='convert-layout' --verify-each | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>

// CHECK-LABEL: @convolution
// CHECK-NEXT: %[[X:.*]] = graph.transpose %x {permutation = [0, 2, 3, 1], layer = "conv"} : tensor<1x4x5x2xf32>
// CHECK-NEXT: %[[W:.*]] = graph.constant dense<{{\[+}}1.0, 3.0], [2.0, 4.0]]]]>
// CHECK-NEXT: %[[Y:.*]] = graph.conv2d %[[X]], %[[W]] {strides = [2, 1], layer = "conv"} : tensor<1x2x4x1xf32>
// CHECK-NEXT: graph.transpose %[[Y]] {permutation = [0, 3, 1, 2]
func.func @convolution(%x: tensor<1x2x4x5xf32>) -> tensor<1x1x2x4xf32> {
  %w = graph.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<1x2x1x2xf32>
  %0 = graph.conv2d_nchw %x, %w {strides = [2, 1], layer = "conv"} : tensor<1x1x2x4xf32>
  return %0 : tensor<1x1x2x4xf32>
}

// CHECK-LABEL: @depthwise_with_multiplier
// CHECK: graph.constant {{.*}} : tensor<1x1x2x4x!quant.uniform<i8:f32:3, {0.1,0.2,0.3,0.4}>>
// CHECK-NEXT: graph.depthwise_conv2d
func.func @depthwise_with_multiplier(%x: tensor<1x2x3x3x!a>) -> tensor<1x4x3x2x!a> {
  %w = graph.constant dense<[1, 2, 3, 4, 5, 6, 7, 8]> : tensor<4x1x1x2x!quant.uniform<i8:f32:0, {0.1,0.2,0.3,0.4}>>
  %0 = graph.conv2d_nchw %x, %w {groups = 2} : tensor<1x4x3x2x!a>
  return %0 : tensor<1x4x3x2x!a>
}

// CHECK-LABEL: @grouped_with_weights_as_input
// CHECK: graph.transpose %w {permutation = [0, 2, 3, 1]}
// CHECK-NEXT: graph.conv2d {{.*}} {groups = 2}
func.func @grouped_with_weights_as_input(%x: tensor<1x4x3x3xf32>, %w: tensor<2x2x3x3xf32>) -> tensor<1x2x1x1xf32> {
  %0 = graph.conv2d_nchw %x, %w {groups = 2} : tensor<1x2x1x1xf32>
  return %0 : tensor<1x2x1x1xf32>
}

// CHECK-LABEL: @already_channels_last
// CHECK-NEXT: graph.max_pool2d %x
// CHECK-NEXT: return
func.func @already_channels_last(%x: tensor<1x3x3x2xf32>) -> tensor<1x2x2x2xf32> {
  %0 = graph.max_pool2d %x {window = [2, 2]} : tensor<1x2x2x2xf32>
  return %0 : tensor<1x2x2x2xf32>
}
