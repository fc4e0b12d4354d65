// RUN: irc-opt %s --pass-pipeline='recognize-weight-gradients' --verify-each | filecheck %s

// CHECK-LABEL: @tiled
// CHECK-NEXT: %[[W:.*]] = graph.weight_gradient %g, %x {strides = [2, 2], pads = [1, 1, 0, 0]} : tensor<5x3x3x2xf32>
// CHECK-NEXT: return %[[W]]
func.func @tiled(%g: tensor<1x3x3x5xf32>, %x: tensor<1x6x6x2xf32>) -> tensor<5x3x3x2xf32> {
  %0 = graph.reshape %g : tensor<3x3x1x5xf32>
  %1 = graph.broadcast %0 : tensor<3x3x2x5xf32>
  %2 = graph.reshape %1 : tensor<1x3x3x10xf32>
  %3 = graph.depthwise_conv2d %x, %2 {dilations = [2, 2], pads = [1, 1, 0, 0]} : tensor<1x3x3x10xf32>
  %4 = graph.reshape %3 : tensor<1x3x3x2x5xf32>
  %5 = graph.sum %4 {axes = [0]} : tensor<3x3x2x5xf32>
  %6 = graph.transpose %5 {permutation = [3, 0, 1, 2]} : tensor<5x3x3x2xf32>
  return %6 : tensor<5x3x3x2xf32>
}

// CHECK-LABEL: @depthwise
// CHECK: graph.weight_gradient %g, %{{.*}} {depthwise = true}
func.func @depthwise(%g: tensor<1x3x3x2xf32>, %x: tensor<1x4x4x2xi8>) -> tensor<1x2x2x2xf32> {
  %0 = graph.cast %x : tensor<1x4x4x2xf32>
  %1 = graph.depthwise_conv2d %0, %g : tensor<1x2x2x2xf32>
  return %1 : tensor<1x2x2x2xf32>
}

// CHECK-LABEL: @cropped
// CHECK-NEXT: graph.weight_gradient %g, %x {strides = [2, 2]} : tensor<5x3x3x2xf32>
// CHECK-NEXT: graph.weight_gradient %g, %x {strides = [2, 2]} : tensor<5x4x4x2xf32>
// CHECK-NEXT: graph.slice
func.func @cropped(%g: tensor<1x2x2x5xf32>, %x: tensor<1x6x6x2xf32>) -> (tensor<5x3x3x2xf32>, tensor<5x3x3x2xf32>) {
  %0 = graph.weight_gradient %g, %x {strides = [2, 2]} : tensor<5x4x4x2xf32>
  %1 = graph.slice %0 {starts = [0, 0, 0, 0], steps = [1, 1, 1, 1]} : tensor<5x3x3x2xf32>
  %2 = graph.weight_gradient %g, %x {strides = [2, 2]} : tensor<5x4x4x2xf32>
  %3 = graph.slice %2 {starts = [0, 1, 1, 0], steps = [1, 1, 1, 1]} : tensor<5x3x3x2xf32>
  return %1, %3 : tensor<5x3x3x2xf32>, tensor<5x3x3x2xf32>
}

// Each element is repeated, which is not a tile of the channels.
// CHECK-LABEL: @repeated
// CHECK-NOT: weight_gradient
// CHECK: return
func.func @repeated(%g: tensor<3x3x5x1xf32>, %x: tensor<1x3x3x2xf32>) -> tensor<1x1x1x10xf32> {
  %0 = graph.broadcast %g : tensor<3x3x5x2xf32>
  %1 = graph.reshape %0 : tensor<1x3x3x10xf32>
  %2 = graph.depthwise_conv2d %x, %1 : tensor<1x1x1x10xf32>
  return %2 : tensor<1x1x1x10xf32>
}

// CHECK-LABEL: @forward_layer
// CHECK-NOT: weight_gradient
func.func @forward_layer(%x: tensor<1x4x4x2xi8>) -> tensor<1x4x4x2xf32> {
  %w = graph.constant dense<[[[[1.0, 2.0]]]]> : tensor<1x1x1x2xf32>
  %0 = graph.cast %x : tensor<1x4x4x2xf32>
  %1 = graph.depthwise_conv2d %0, %w : tensor<1x4x4x2xf32>
  return %1 : tensor<1x4x4x2xf32>
}
