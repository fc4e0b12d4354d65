// RUN: irc-opt %s --pass-pipeline='fuse-backward-operands' --verify-each | filecheck %s

// CHECK-LABEL: @weights
// CHECK-NEXT: %[[W:.*]] = graph.transpose %w {{.*}} : tensor<5x1x1x3xi8>
// CHECK-NEXT: graph.input_gradient %g, %[[W]]
func.func @weights(%g: tensor<1x2x2x5xf32>, %w: tensor<5x3x1x1xi8>) -> tensor<1x2x2x3xf32> {
  %0 = graph.cast %w : tensor<5x3x1x1xf32>
  %1 = graph.transpose %0 {permutation = [0, 2, 3, 1]} : tensor<5x1x1x3xf32>
  %2 = graph.input_gradient %g, %1 : tensor<1x2x2x3xf32>
  return %2 : tensor<1x2x2x3xf32>
}

// CHECK-LABEL: @first_channels
// CHECK-NEXT: graph.weight_gradient %g, %x : tensor<5x1x1x3xf32>
func.func @first_channels(%g: tensor<1x2x2x5xf32>, %x: tensor<1x2x2x6xi8>) -> tensor<5x1x1x3xf32> {
  %0 = graph.cast %x : tensor<1x2x2x6xf32>
  %1 = graph.slice %0 {starts = [0, 0, 0, 0], steps = [1, 1, 1, 1]} : tensor<1x2x2x3xf32>
  %2 = graph.weight_gradient %g, %1 : tensor<5x1x1x3xf32>
  return %2 : tensor<5x1x1x3xf32>
}

// CHECK-LABEL: @depthwise
// CHECK-NEXT: graph.weight_gradient %g, %x {depthwise = true} : tensor<1x2x2x3xf32>
func.func @depthwise(%g: tensor<1x2x2x6xf32>, %x: tensor<1x3x3x6xi8>) -> tensor<1x2x2x3xf32> {
  %0 = graph.slice %x {starts = [0, 0, 0, 0], steps = [1, 1, 1, 1]} : tensor<1x3x3x3xi8>
  %1 = graph.cast %0 : tensor<1x3x3x3xf32>
  %2 = graph.slice %g {starts = [0, 0, 0, 0], steps = [1, 1, 1, 1]} : tensor<1x2x2x3xf32>
  %3 = graph.weight_gradient %2, %1 {depthwise = true} : tensor<1x2x2x3xf32>
  return %3 : tensor<1x2x2x3xf32>
}

// CHECK-LABEL: @later_channels_of_wide_values
// CHECK-NEXT: graph.cast
// CHECK-NEXT: graph.slice
func.func @later_channels_of_wide_values(%g: tensor<1x2x2x5xf32>, %x: tensor<1x2x2x6xi32>) -> tensor<5x1x1x3xf32> {
  %0 = graph.cast %x : tensor<1x2x2x6xf32>
  %1 = graph.slice %0 {starts = [0, 0, 0, 1], steps = [1, 1, 1, 1]} : tensor<1x2x2x3xf32>
  %2 = graph.weight_gradient %g, %1 : tensor<5x1x1x3xf32>
  return %2 : tensor<5x1x1x3xf32>
}
