// The schedule decides the loops that lowering makes.
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m4},plan-memory,lower-to-loops' | filecheck %s
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m55},plan-memory,lower-to-loops' | filecheck %s
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m0},plan-memory,lower-to-loops' | filecheck %s

!x = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32, 0.01>

func.func @main(%image: tensor<1x8x8x16x!x>) -> tensor<1x6x6x32x!x> {
  %filters = graph.constant dense<3> : tensor<32x3x3x16x!w>
  %more = graph.constant dense<3> : tensor<32x3x3x32x!w>

  // CHECK: loop.func @{{.*}}_conv_0
  // CHECK: loop.for %y
  // CHECK: loop.for %block
  // CHECK: loop.call @{{.*}}_product
  %0 = graph.conv2d %image, %filters {pads = [1, 1, 1, 1], irc.schedule = {block = 8}} : tensor<1x8x8x32x!x>

  // CHECK: loop.func @{{.*}}_conv_1
  // CHECK: loop.for %block
  // CHECK: loop.for %y
  // CHECK-NOT: loop.for %block
  // CHECK: loop.func @run
  %1 = graph.conv2d %0, %more {irc.schedule = {order = "channels_outer", block = 8}} : tensor<1x6x6x32x!x>
  func.return %1 : tensor<1x6x6x32x!x>
}
