// RUN: irc-opt %s --pass-pipeline='convert-io-layout' --verify-each | filecheck %s

// CHECK-LABEL: @channels_first
// CHECK-SAME: tensor<1x4x5x3xf32>, %{{.*}}: tensor<1x3x4x3xf32>) -> (tensor<1x3x4x3xf32>, tensor<1x3xf32>)
// CHECK: graph.transpose %x {permutation = [0, 3, 1, 2]}
func.func @channels_first(%x: tensor<1x3x4x5xf32>, %skip: tensor<1x3x3x4xf32>) -> (tensor<1x3x3x4xf32>, tensor<1x3xf32>) {
  %0 = graph.max_pool2d_nchw %x {window = [2, 2]} : tensor<1x3x3x4xf32>
  %1 = graph.add %0, %skip : tensor<1x3x3x4xf32>
  %2 = graph.mean %1 {axes = [2, 3]} : tensor<1x3xf32>
  return %1, %2 : tensor<1x3x3x4xf32>, tensor<1x3xf32>
}

// CHECK-LABEL: @one_channel_after_conversion
// CHECK-SAME: tensor<1x4x5x1xf32>) -> tensor<1x3x4x1xf32>
func.func @one_channel_after_conversion(%x: tensor<1x1x4x5xf32>) -> tensor<1x1x3x4xf32> {
  %0 = graph.reshape %x : tensor<1x4x5x1xf32>
  %1 = graph.max_pool2d %0 {window = [2, 2]} : tensor<1x3x4x1xf32>
  %2 = graph.reshape %1 : tensor<1x1x3x4xf32>
  return %2 : tensor<1x1x3x4xf32>
}

// CHECK-LABEL: @no_batch_axis
// CHECK-SAME: tensor<4x5x3xf32>) -> tensor<3x4x3xf32>
func.func @no_batch_axis(%x: tensor<3x4x5xf32>) -> tensor<3x3x4xf32> {
  %0 = graph.reshape %x : tensor<1x3x4x5xf32>
  %1 = graph.max_pool2d_nchw %0 {window = [2, 2]} : tensor<1x3x3x4xf32>
  %2 = graph.reshape %1 : tensor<3x3x4xf32>
  return %2 : tensor<3x3x4xf32>
}

// CHECK-LABEL: @model_transposes_its_own_boundary
// CHECK-SAME: tensor<1x4x5x3xf32>) -> tensor<1x3x4x3xf32>
func.func @model_transposes_its_own_boundary(%x: tensor<1x4x5x3xf32>) -> tensor<1x3x4x3xf32> {
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : tensor<1x3x4x5xf32>
  %1 = graph.max_pool2d_nchw %0 {window = [2, 2]} : tensor<1x3x3x4xf32>
  %2 = graph.transpose %1 {permutation = [0, 2, 3, 1]} : tensor<1x3x4x3xf32>
  return %2 : tensor<1x3x4x3xf32>
}

// CHECK-LABEL: @no_spatial_op
// CHECK-SAME: tensor<1x3x4x5xf32>) -> tensor<1x3x4x5xf32>
func.func @no_spatial_op(%x: tensor<1x3x4x5xf32>) -> tensor<1x3x4x5xf32> {
  %0 = graph.tanh %x : tensor<1x3x4x5xf32>
  return %0 : tensor<1x3x4x5xf32>
}
