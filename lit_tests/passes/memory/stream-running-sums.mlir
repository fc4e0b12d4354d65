// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m4},stream-rows{optimize=ram},check-memory-plan' | filecheck %s
// RUN: irc-opt %s --pass-pipeline='compile{target=cortex-m4 optimize=ram}' | filecheck %s --check-prefix=LOOPS

// A mean over the image takes each row as it comes. Its scratch holds an int32 sum for each of 64 channels.
// CHECK:      graph.conv2d {{.*}}irc.ring = {{[1248]}} : {{.*}}irc.stream = 0
// CHECK-NEXT: graph.mean {{.*}}irc.scratch_bytes = 256 : {{.*}}irc.stream = 0

// What reads the mean must wait for all of it.
// CHECK-NEXT: graph.dense
// CHECK-NOT:  irc.stream

// LOOPS: loop.func @stream_0(
// LOOPS:   loop.call @running_sum_0

!q = !quant.uniform<i8:f32, 0.5>
func.func @main(%x: tensor<1x32x32x8x!q>) -> tensor<1x4x!q> {
  %w = graph.constant dense<1> : tensor<64x3x3x8x!q>
  %v = graph.constant dense<1> : tensor<4x64x!q>
  %wide = graph.conv2d %x, %w {pads = [1, 1, 1, 1]} : tensor<1x32x32x64x!q>
  %mean = graph.mean %wide {axes = [1, 2]} : tensor<1x64x!q>
  %y = graph.dense %mean, %v : tensor<1x4x!q>
  func.return %y : tensor<1x4x!q>
}
