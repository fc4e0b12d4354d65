// RUN: irc-opt %s --split-input-file --verify-diagnostics --pass-pipeline='select-kernels{features=avxvnni}' | filecheck %s

!x = !quant.uniform<i8:f32, 0.0394:-128>
!w = !quant.uniform<i8:f32, 0.01>

func.func @main(%x: tensor<1x6x6x32x!x>) -> tensor<1x6x6x2x!x> {
  %square = graph.constant dense<1> : tensor<32x3x3x32x!w>
  %taps = graph.constant dense<1> : tensor<1x3x3x32x!w>
  %narrow = graph.constant dense<1> : tensor<2x32x!w>

  // CHECK: "vector_conv2d", irc.schedule = {micro_kernel = "quads", tile = "6x16", order = "pixels_outer", unroll = 2 : i64}
  %0 = graph.conv2d %x, %square {pads = [1, 1, 1, 1]} : tensor<1x6x6x32x!x>
  // What is set stands, and the rest is chosen to suit it.
  // CHECK-NEXT: irc.schedule = {micro_kernel = "pairs", tile = "2x8", order = "channels_outer", unroll = 48 : i64}
  %1 = graph.conv2d %0, %square {pads = [1, 1, 1, 1], irc.schedule = {micro_kernel = "pairs", tile = "2x8", order = "channels_outer"}} : tensor<1x6x6x32x!x>
  // This CPU's quads take unsigned inputs, which a depthwise layer does not stage.
  // CHECK-NEXT: irc.schedule = {micro_kernel = "pairs", tile = "6x16", order = "pixels_outer", unroll = 1 : i64}
  %2 = graph.depthwise_conv2d %1, %taps {pads = [1, 1, 1, 1], irc.schedule = {unroll = 1}} : tensor<1x6x6x32x!x>
  // CHECK-NEXT: irc.schedule = {micro_kernel = "pairs", unroll = 2 : i64}
  %3 = graph.dense %2, %narrow {irc.kernel = "vector_dot", irc.schedule = {unroll = 2}} : tensor<1x6x6x2x!x>
  func.return %3 : tensor<1x6x6x2x!x>
}

// -----

!x = !quant.uniform<i8:f32, 0.0394:-128>

func.func @main(%x: tensor<8x32x!x>) -> tensor<8x32x!x> {
  %w = graph.constant dense<1> : tensor<32x32x!quant.uniform<i8:f32, 0.01>>
  // Its sums would not fit the registers.
  // expected-error @below {{the schedule's tile is '8x32'}}
  %0 = graph.dense %x, %w {irc.schedule = {tile = "8x32"}} : tensor<8x32x!x>
  func.return %0 : tensor<8x32x!x>
}

// -----

!x = !quant.uniform<i8:f32, 0.0394:-128>

func.func @main(%x: tensor<8x32x!x>) -> tensor<8x32x!x> {
  %w = graph.constant dense<1> : tensor<32x32x!quant.uniform<i8:f32, 0.01>>
  // expected-error @below {{the schedule's unroll is 3, and this kernel takes 1, 2, 4, 8}}
  %0 = graph.dense %x, %w {irc.schedule = {unroll = 3}} : tensor<8x32x!x>
  func.return %0 : tensor<8x32x!x>
}
