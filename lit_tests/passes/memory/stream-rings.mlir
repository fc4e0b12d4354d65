// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m4},stream-rows{optimize=ram},check-memory-plan' | filecheck %s
// RUN: irc-opt %s --pass-pipeline='select-kernels{target=cortex-m4},stream-rows{ram-budget=40000},check-memory-plan' | filecheck %s --check-prefix=BUDGET
// RUN: irc-opt %s --pass-pipeline='stream-input,select-kernels{target=cortex-m4},stream-rows{optimize=ram},check-memory-plan' | filecheck %s --check-prefix=INPUT
// RUN: irc-opt %s --pass-pipeline='compile{target=cortex-m4 optimize=ram stream-input=true}' | filecheck %s --check-prefix=LOOPS

// A window of three rows needs a ring of three, and a pointwise layer a ring of one. The result stays whole.
// CHECK:      %expanded = {{.*}}irc.pace = 1 : i64, irc.ring = 3 : {{.*}}irc.stream = 0
// CHECK-NEXT: %filtered = {{.*}}irc.ring = 1 : {{.*}}irc.stream = 0
// CHECK-NOT:  irc.ring
// CHECK:      func.return

// A budget is spent on speed: more rows at a call, and no more layers in the stream than it takes to fit.
// BUDGET:      irc.arena_bytes = {{[23][0-9][0-9][0-9][0-9]}} :
// BUDGET:      %expanded = {{.*}}irc.pace = 8 : i64, irc.ring = 10 : {{.*}}irc.stream = 0
// BUDGET-NEXT: %filtered = {{.*}}irc.stream = 0
// BUDGET-NOT:  irc.stream
// BUDGET:      func.return

// An input that arrives by rows has a ring too, so the arena is smaller than the input's 8,192 bytes.
// INPUT: irc.arena_bytes = {{[67][0-9][0-9][0-9]}} :
// INPUT: graph.receive %x {{.*}}irc.ring = 1 : {{.*}}irc.stream = 0
// INPUT: %y = {{.*}}irc.stream = 0

// A stream is one function that follows a timetable, and pushing rows drives it.
// LOOPS: @timetable_0
// LOOPS: loop.func @stream_0(
// LOOPS:   loop.for %tick
// LOOPS:       loop.call @dsp_conv
// LOOPS:       loop.call @dsp_depthwise
// LOOPS:       loop.call @dsp_conv
// LOOPS: loop.func @push_rows(
// LOOPS:   loop.call @stream_0

!q = !quant.uniform<i8:f32, 0.5>
func.func @main(%x: tensor<1x32x32x8x!q>) -> tensor<1x16x16x8x!q> {
  %w1 = graph.constant dense<1> : tensor<48x1x1x8x!q>
  %w2 = graph.constant dense<1> : tensor<1x3x3x48x!q>
  %w3 = graph.constant dense<1> : tensor<8x1x1x48x!q>
  %expanded = graph.conv2d %x, %w1 : tensor<1x32x32x48x!q>
  %filtered = graph.depthwise_conv2d %expanded, %w2 {strides = [2, 2], pads = [0, 0, 1, 1]} : tensor<1x16x16x48x!q>
  %y = graph.conv2d %filtered, %w3 : tensor<1x16x16x8x!q>
  func.return %y : tensor<1x16x16x8x!q>
}
