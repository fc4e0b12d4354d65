// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m0}' | filecheck %s
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=c}' | filecheck %s
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=host}' | filecheck %s --check-prefix=HOST

!x = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32, 0.01>

// HOST-NOT: portable_
func.func @main(%image: tensor<1x4x4x2x!x>, %row: tensor<1x2x!x>, %rows: tensor<8x2x!x>) -> tensor<1x4x4x2x!x> {
  %filters = graph.constant dense<3> : tensor<2x1x1x2x!w>
  %lowest = graph.constant dense<-128> : tensor<2x1x1x2x!w>
  %taps = graph.constant dense<3> : tensor<1x3x3x2x!w>
  %matrix = graph.constant dense<3> : tensor<8x2x!w>

  // CHECK: %conv = {{.*}}irc.kernel = "portable_conv"
  %conv = graph.conv2d %image, %filters {rounding = "tflite"} : tensor<1x4x4x2x!x>
  // CHECK: %depthwise = {{.*}}irc.kernel = "portable_depthwise"
  %depthwise = graph.depthwise_conv2d %image, %taps {rounding = "tflite"} : tensor<1x2x2x2x!x>

  // One row would leave three quarters of a panel empty.
  // CHECK: %one = {{.*}}irc.kernel = "portable_dense"
  %one = graph.dense %row, %matrix {rounding = "tflite"} : tensor<1x8x!x>
  // CHECK: %many = {{.*}}irc.kernel = "portable_matmul"
  %many = graph.dense %rows, %matrix {rounding = "tflite"} : tensor<8x8x!x>

  // Two products of -128 and -128 overflow half a word.
  // CHECK: %overflow = {{.*}}irc.kernel = "plain_convolution"
  %overflow = graph.conv2d %image, %lowest {rounding = "tflite"} : tensor<1x4x4x2x!x>
  // Other roundings share the inner loop.
  // CHECK: %even = {{.*}}irc.kernel = "portable_conv"
  %even = graph.conv2d %image, %filters {rounding = "half_even"} : tensor<1x4x4x2x!x>
  func.return %conv : tensor<1x4x4x2x!x>
}
