// RUN: irc-opt %s --split-input-file --pass-pipeline='select-kernels{target=cortex-m4},stream-rows{optimize=ram}' | filecheck %s

// A transpose reads every row of its operand for each row of its result.
// CHECK:     func.func @main
// CHECK-NOT: irc.stream
// CHECK:     func.return
!q = !quant.uniform<i8:f32, 0.5>
func.func @main(%x: tensor<1x32x32x32x!q>) -> tensor<1x32x32x32x!q> {
  %y = graph.transpose %x {permutation = [0, 2, 1, 3]} : tensor<1x32x32x32x!q>
  func.return %y : tensor<1x32x32x32x!q>
}

// -----

// Every tensor is returned, so no ring or overlap can save a byte.
// CHECK:     func.func @main
// CHECK-NOT: irc.stream
// CHECK:     func.return
!q = !quant.uniform<i8:f32, 0.5>
func.func @main(%x: tensor<1x32x32x8x!q>) -> (tensor<1x32x32x8x!q>, tensor<1x32x32x8x!q>, tensor<1x32x32x8x!q>) {
  %w = graph.constant dense<1> : tensor<8x1x1x8x!q>
  %a = graph.conv2d %x, %w : tensor<1x32x32x8x!q>
  %b = graph.conv2d %a, %w : tensor<1x32x32x8x!q>
  func.return %x, %a, %b : tensor<1x32x32x8x!q>, tensor<1x32x32x8x!q>, tensor<1x32x32x8x!q>
}
