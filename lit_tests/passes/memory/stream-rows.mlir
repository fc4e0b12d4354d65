// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m4},stream-rows{optimize=ram},check-memory-plan' | filecheck %s
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m4},stream-rows{ram-budget=1000000}' | filecheck %s --check-prefix=ROOMY
// RUN: not irc-opt %s --pass-pipeline='select-kernels{target=cortex-m4},stream-rows{ram-budget=2000}' 2>&1 | filecheck %s --check-prefix=TIGHT
// RUN: irc-opt %s --pass-pipeline='stream-input,stream-input' | filecheck %s --check-prefix=INPUT

!q = !quant.uniform<i8:f32, 0.5>

// The wide image between the two layers is never held whole.
// CHECK:      graph.conv2d {{.*}}irc.ring = {{.*}}irc.stream = 0
// CHECK-NEXT: graph.mean {{.*}}irc.stream = 0

// Where everything fits, nothing is streamed.
// ROOMY-NOT: irc.stream

// TIGHT: does not fit 2,000 bytes of RAM; the smallest plan takes
// TIGHT: 8,192  int8[1, 32, 32, 8] of input 0

// An input that is already streamed is left alone.
// INPUT:     graph.receive %x
// INPUT-NOT: graph.receive
func.func @main(%x: tensor<1x32x32x8x!q>) -> tensor<1x64x!q> {
  %w = graph.constant dense<1> : tensor<64x3x3x8x!q>
  %wide = graph.conv2d %x, %w {pads = [1, 1, 1, 1]} : tensor<1x32x32x64x!q>
  %y = graph.mean %wide {axes = [1, 2]} : tensor<1x64x!q>
  func.return %y : tensor<1x64x!q>
}
