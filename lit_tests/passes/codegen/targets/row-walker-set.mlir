// A tile is one kernel's own, so another target refuses it and says what it has.
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m55}' | filecheck %s
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m0}' | filecheck %s
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=c}' | filecheck %s
// RUN: not irc-opt %s --pass-pipeline='select-kernels{target=cortex-m4}' 2>&1 | filecheck %s --check-prefix=M4

!x = !quant.uniform<i8:f32, 0.5:-3>

func.func @main(%image: tensor<1x8x8x16x!x>) -> tensor<1x6x6x16x!x> {
  %taps = graph.constant dense<3> : tensor<1x3x3x16x!quant.uniform<i8:f32, 0.01>>
  // CHECK: irc.schedule = {tile = "1x8", unroll =
  // M4: the schedule's tile is '1x8', and this kernel takes '1x1', '2x1', '3x1', '4x1', '5x1', '6x1'
  %y = graph.depthwise_conv2d %image, %taps {rounding = "tflite", irc.schedule = {tile = "1x8"}} : tensor<1x6x6x16x!x>
  func.return %y : tensor<1x6x6x16x!x>
}
