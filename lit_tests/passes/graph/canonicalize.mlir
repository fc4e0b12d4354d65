// RUN: irc-opt %s --pass-pipeline='canonicalize' --verify-each | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>
!unsigned = !quant.uniform<u8:f32, 0.5:125>
!coarse = !quant.uniform<i8:f32, 2.0>

// CHECK-LABEL: @identities
// CHECK-NEXT: return %x
func.func @identities(%x: tensor<1x2x2x3x!a>) -> tensor<1x2x2x3x!a> {
  %0 = graph.reshape %x : tensor<1x2x2x3x!a>
  %1 = graph.transpose %0 {permutation = [0, 1, 2, 3]} : tensor<1x2x2x3x!a>
  %2 = graph.pad %1 {before = [0, 0, 0, 0], after = [0, 0, 0, 0], value = 1} : tensor<1x2x2x3x!a>
  %3 = graph.clamp %2 {clamp = [-128, 200]} : tensor<1x2x2x3x!a>
  %4 = graph.requantize %3 : tensor<1x2x2x3x!a>
  %5 = graph.concat %4 {axis = 1} : tensor<1x2x2x3x!a>
  %6 = graph.resize_nearest %5 {rows = [0, 1], columns = [0, 1]} : tensor<1x2x2x3x!a>
  return %6 : tensor<1x2x2x3x!a>
}

// CHECK-LABEL: @same_type_but_not_identities
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.resize_nearest
func.func @same_type_but_not_identities(%x: tensor<1x2x2x3x!a>) -> tensor<1x2x2x3x!a> {
  %0 = graph.transpose %x {permutation = [0, 2, 1, 3]} : tensor<1x2x2x3x!a>
  %1 = graph.resize_nearest %0 {rows = [0, 0], columns = [0, 1]} : tensor<1x2x2x3x!a>
  return %1 : tensor<1x2x2x3x!a>
}

// CHECK-LABEL: @chains
// CHECK-NEXT: graph.reshape %x {layer = "second"} : tensor<2x3x4xi8>
// CHECK-NEXT: graph.transpose %{{.*}} {permutation = [2, 1, 0]}
// CHECK-NEXT: graph.pad %{{.*}} {before = [1, 0, 2], after = [0, 1, 0], value = 7.0}
// CHECK-NEXT: graph.clamp %{{.*}} {clamp = [0, 6]}
// CHECK-NEXT: return
func.func @chains(%x: tensor<24xi8>) -> tensor<5x4x4xi8> {
  %0 = graph.reshape %x {layer = "first"} : tensor<6x4xi8>
  %1 = graph.reshape %0 {layer = "second"} : tensor<2x3x4xi8>
  %2 = graph.transpose %1 {permutation = [1, 2, 0]} : tensor<3x4x2xi8>
  %3 = graph.transpose %2 {permutation = [1, 0, 2]} : tensor<4x3x2xi8>
  %4 = graph.pad %3 {before = [1, 0, 1], after = [0, 0, 0], value = 7} : tensor<5x3x3xi8>
  %5 = graph.pad %4 {before = [0, 0, 1], after = [0, 1, 0], value = 7} : tensor<5x4x4xi8>
  %6 = graph.clamp %5 {clamp = [0, 9]} : tensor<5x4x4xi8>
  %7 = graph.clamp %6 {clamp = [-3, 6]} : tensor<5x4x4xi8>
  return %7 : tensor<5x4x4xi8>
}

// CHECK-LABEL: @pads_of_two_values
// CHECK-NEXT: graph.pad
// CHECK-NEXT: graph.pad
func.func @pads_of_two_values(%x: tensor<2xi8>) -> tensor<4xi8> {
  %0 = graph.pad %x {before = [1], after = [0], value = 1} : tensor<3xi8>
  %1 = graph.pad %0 {before = [1], after = [0], value = 2} : tensor<4xi8>
  return %1 : tensor<4xi8>
}

// CHECK-LABEL: @clamps_that_do_not_meet
// CHECK-NEXT: graph.clamp %x {clamp = [20, 20]}
func.func @clamps_that_do_not_meet(%x: tensor<9xi8>) -> tensor<9xi8> {
  %0 = graph.clamp %x {clamp = [0, 9]} : tensor<9xi8>
  %1 = graph.clamp %0 {clamp = [20, 30]} : tensor<9xi8>
  return %1 : tensor<9xi8>
}

// CHECK-LABEL: @unit_axes
// CHECK-NEXT: graph.reshape %x {layer = "to_nchw"} : tensor<1x8x1x3xi8>
func.func @unit_axes(%x: tensor<1x1x8x3xi8>) -> tensor<1x8x1x3xi8> {
  %0 = graph.transpose %x {permutation = [0, 2, 1, 3], layer = "to_nchw"} : tensor<1x8x1x3xi8>
  return %0 : tensor<1x8x1x3xi8>
}

// CHECK-LABEL: @mean_of_transpose
// CHECK-NEXT: graph.mean %x {axes = [1, 2], layer = "pool"}
// CHECK-NEXT: return
func.func @mean_of_transpose(%x: tensor<1x3x5x4x!a>) -> tensor<1x4x!a> {
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : tensor<1x4x3x5x!a>
  %1 = graph.mean %0 {axes = [2, 3], layer = "pool"} : tensor<1x4x!a>
  return %1 : tensor<1x4x!a>
}

// CHECK-LABEL: @mean_whose_kept_axes_swap
// CHECK-NEXT: graph.mean %x {axes = [1], keep_dims = true}
// CHECK-NEXT: graph.transpose %{{.*}} {permutation = [2, 0, 1]}
func.func @mean_whose_kept_axes_swap(%x: tensor<3x5x4x!a>) -> tensor<4x3x1x!a> {
  %0 = graph.transpose %x {permutation = [2, 0, 1]} : tensor<4x3x5x!a>
  %1 = graph.mean %0 {axes = [2], keep_dims = true} : tensor<4x3x1x!a>
  return %1 : tensor<4x3x1x!a>
}

// CHECK-LABEL: @depthwise_of_one_channel
// CHECK-NEXT: graph.constant {{.*}} : tensor<2x1x2x1x!quant.uniform<i8:f32:0, {0.01,0.02}>>
// CHECK-NEXT: graph.conv2d %x, %{{.*}} {strides = [2, 1], layer = "stem"}
func.func @depthwise_of_one_channel(%x: tensor<1x4x4x1x!a>) -> tensor<1x2x3x2x!a> {
  %w = graph.constant dense<[10, 20, 30, -40]> : tensor<1x1x2x2x!quant.uniform<i8:f32:3, {0.01, 0.02}>>
  %0 = graph.depthwise_conv2d %x, %w {strides = [2, 1], layer = "stem"} : tensor<1x2x3x2x!a>
  return %0 : tensor<1x2x3x2x!a>
}

// CHECK-LABEL: @depthwise_of_two_channels
// CHECK: graph.depthwise_conv2d
func.func @depthwise_of_two_channels(%x: tensor<1x4x4x2xf32>) -> tensor<1x4x3x2xf32> {
  %w = graph.constant dense<1.0> : tensor<1x1x2x2xf32>
  %0 = graph.depthwise_conv2d %x, %w : tensor<1x4x3x2xf32>
  return %0 : tensor<1x4x3x2xf32>
}

// CHECK-LABEL: @round_trips
// CHECK-NEXT: return %x
func.func @round_trips(%x: tensor<256x!a>) -> tensor<256x!a> {
  %0 = graph.dequantize %x : tensor<256xf32>
  %1 = graph.quantize %0 : tensor<256x!a>
  %2 = graph.requantize %1 : tensor<256x!unsigned>
  %3 = graph.requantize %2 : tensor<256x!a>
  return %3 : tensor<256x!a>
}

// CHECK-LABEL: @lossy_round_trip
// CHECK-NEXT: graph.requantize
// CHECK-NEXT: graph.requantize
func.func @lossy_round_trip(%x: tensor<256x!a>) -> tensor<256x!a> {
  %0 = graph.requantize %x : tensor<256x!coarse>
  %1 = graph.requantize %0 : tensor<256x!a>
  return %1 : tensor<256x!a>
}

// CHECK-LABEL: @fake_quantization
// CHECK-NEXT: graph.quantize
// CHECK-NEXT: graph.dequantize
func.func @fake_quantization(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = graph.quantize %x : tensor<4x!a>
  %1 = graph.dequantize %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @idle_indexing_and_arithmetic
// CHECK-NEXT: return %x
func.func @idle_indexing_and_arithmetic(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %indices = graph.constant dense<[0, 1, -1]> : tensor<3xi32>
  %one = graph.constant dense<1.0> : tensor<3xf32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %0 = graph.slice %x {starts = [0, 0], steps = [1, 1]} : tensor<2x3xf32>
  %1 = graph.cast %0 : tensor<2x3xf32>
  %2 = graph.gather %1, %indices {axis = 1} : tensor<2x3xf32>
  %3 = graph.mul %one, %2 : tensor<2x3xf32>
  %4 = graph.add %3, %zero : tensor<2x3xf32>
  %5 = graph.broadcast %4 : tensor<1x2x3xf32>
  %6 = graph.sum %5 {axes = [0]} : tensor<2x3xf32>
  return %6 : tensor<2x3xf32>
}

// CHECK-LABEL: @almost_identities
// CHECK: graph.slice
// CHECK: graph.gather
// CHECK: graph.sub
// CHECK: graph.div
func.func @almost_identities(%x: tensor<3xf32>) -> tensor<3xf32> {
  %indices = graph.constant dense<[0, 2, 1]> : tensor<3xi32>
  %one = graph.constant dense<1.0> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %0 = graph.slice %x {starts = [2], steps = [-1]} : tensor<3xf32>
  %1 = graph.gather %0, %indices {axis = 0} : tensor<3xf32>
  %2 = graph.sub %zero, %1 : tensor<3xf32>
  %3 = graph.div %one, %2 : tensor<3xf32>
  return %3 : tensor<3xf32>
}

// CHECK-LABEL: @slices
// CHECK-NEXT: graph.slice %x {starts = [7], steps = [-2]}
// CHECK-NEXT: return
func.func @slices(%x: tensor<9xf32>) -> tensor<3xf32> {
  %0 = graph.slice %x {starts = [1], steps = [2]} : tensor<4xf32>
  %1 = graph.slice %0 {starts = [3], steps = [-1]} : tensor<3xf32>
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: @global_pool_is_a_mean_only_in_float
// CHECK-NEXT: graph.mean %x {axes = [1, 2]}
// CHECK-NEXT: graph.avg_pool2d %y
func.func @global_pool_is_a_mean_only_in_float(%x: tensor<1x2x3x4xf32>, %y: tensor<1x2x3x4xi8>) -> (tensor<1x4xf32>, tensor<1x1x1x4xi8>) {
  %0 = graph.avg_pool2d %x {window = [2, 3]} : tensor<1x1x1x4xf32>
  %1 = graph.reshape %0 : tensor<1x4xf32>
  %2 = graph.avg_pool2d %y {window = [2, 3]} : tensor<1x1x1x4xi8>
  return %1, %2 : tensor<1x4xf32>, tensor<1x1x1x4xi8>
}

// CHECK-LABEL: @gates
// CHECK-NEXT: graph.silu %x
// CHECK-NEXT: graph.hard_swish %x
// CHECK-NEXT: graph.hard_sigmoid %x {alpha = 0.2}
// CHECK-NEXT: graph.mul
func.func @gates(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) {
  %0 = graph.logistic %x : tensor<8xf32>
  %1 = graph.mul %0, %x : tensor<8xf32>
  %2 = graph.hard_sigmoid %x {alpha = 0.1666666716337204} : tensor<8xf32>
  %3 = graph.mul %x, %2 : tensor<8xf32>
  %4 = graph.hard_sigmoid %x {alpha = 0.2} : tensor<8xf32>
  %5 = graph.mul %x, %4 : tensor<8xf32>
  return %1, %3, %5 : tensor<8xf32>, tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @square_and_limits
// CHECK-NEXT: graph.mul %x, %x
// CHECK-NEXT: graph.clamp {{.*}} {clamp = [2, 6]}
// CHECK-NEXT: return
func.func @square_and_limits(%x: tensor<8xf32>) -> tensor<8xf32> {
  %two = graph.constant dense<2.0> : tensor<f32>
  %six = graph.constant dense<6.0> : tensor<f32>
  %0 = graph.pow %x, %two : tensor<8xf32>
  %1 = graph.maximum %two, %0 : tensor<8xf32>
  %2 = graph.minimum %1, %six : tensor<8xf32>
  return %2 : tensor<8xf32>
}

// CHECK-LABEL: @limit_that_no_double_holds
// CHECK-NEXT: graph.clamp %x {clamp = [9007199254740993, inf]}
func.func @limit_that_no_double_holds(%x: tensor<8xi64>) -> tensor<8xi64> {
  %c = graph.constant dense<9007199254740993> : tensor<i64>
  %0 = graph.maximum %x, %c : tensor<8xi64>
  return %0 : tensor<8xi64>
}

// CHECK-LABEL: @extremes_that_replace_nan
// CHECK: graph.maximum %x
// CHECK-NEXT: graph.clamp %x
// CHECK-NEXT: graph.reduce_max %x
func.func @extremes_that_replace_nan(%x: tensor<8x1xf32>) -> (tensor<8x1xf32>, tensor<8x1xf32>, tensor<8xf32>) {
  %c = graph.constant dense<2.0> : tensor<f32>
  %0 = graph.maximum %x, %c {nans = compare} : tensor<8x1xf32>
  %1 = graph.maximum %c, %x {nans = compare} : tensor<8x1xf32>
  %2 = graph.reduce_max %x {axes = [1], nans = compare} : tensor<8xf32>
  return %0, %1, %2 : tensor<8x1xf32>, tensor<8x1xf32>, tensor<8xf32>
}

// CHECK-LABEL: @matmul_with_constant
// CHECK: graph.constant dense<{{\[+}}1.0, 3.0], [2.0, 4.0]]>
// CHECK-NEXT: graph.dense %x
// CHECK: graph.dense %q
// CHECK: graph.matmul %n
func.func @matmul_with_constant(%x: tensor<3x2xf32>, %q: tensor<3x2x!quant.uniform<i8:f32, 0.5:-3>>, %n: tensor<3x2xi32>)
    -> (tensor<3x2xf32>, tensor<3x2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<3x2xi32>) {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %0 = graph.matmul %x, %w : tensor<3x2xf32>
  %v = graph.constant dense<[[1, 2], [30, -4]]> : tensor<2x2x!quant.uniform<i8:f32, 0.03:1>>
  %1 = graph.matmul %q, %v {transposed = true} : tensor<3x2x!quant.uniform<i8:f32, 0.5:-3>>
  %u = graph.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %2 = graph.matmul %n, %u : tensor<3x2xi32>
  return %0, %1, %2 : tensor<3x2xf32>, tensor<3x2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<3x2xi32>
}

// CHECK-LABEL: @broadcast_into_elementwise
// CHECK-NEXT: %[[T:.*]] = graph.tanh %y : tensor<3xf32>
// CHECK-NEXT: graph.add %x, %[[T]]
// CHECK-NEXT: return
func.func @broadcast_into_elementwise(%x: tensor<2x3xf32>, %y: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = graph.broadcast %y : tensor<2x3xf32>
  %1 = graph.tanh %0 : tensor<2x3xf32>
  %2 = graph.add %x, %1 : tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}
