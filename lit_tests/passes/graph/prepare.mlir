// RUN: irc-opt %s --pass-pipeline='prepare' --verify-each | filecheck %s
// RUN: irc-opt %s --pass-pipeline='prepare{io-layout=nhwc}' --verify-each | filecheck %s --check-prefix=NHWC

// CHECK-LABEL: @classifier
// CHECK-NEXT: graph.transpose %x
// CHECK-NOT: graph.transpose
// CHECK: graph.conv2d
// CHECK-NEXT: graph.silu
// CHECK-NEXT: graph.mean {{.*}} {axes = [1, 2]}
// CHECK-NEXT: return

// NHWC: @classifier(%x: tensor<1x5x5x3xf32>)
// NHWC-NOT: graph.transpose
// NHWC: return
func.func @classifier(%x: tensor<1x3x5x5xf32>) -> tensor<1x2xf32> {
  %w = graph.constant dense<0.25> : tensor<2x3x3x3xf32>
  %c = graph.constant dense<[2.0, 3.0]> : tensor<2x1x1xf32>
  %0 = graph.conv2d_nchw %x, %w : tensor<1x2x3x3xf32>
  %1 = graph.mul %0, %c : tensor<1x2x3x3xf32>
  %2 = graph.add %1, %c : tensor<1x2x3x3xf32>
  %3 = graph.logistic %2 : tensor<1x2x3x3xf32>
  %4 = graph.mul %2, %3 : tensor<1x2x3x3xf32>
  %5 = graph.avg_pool2d_nchw %4 {window = [3, 3]} : tensor<1x2x1x1xf32>
  %6 = graph.reshape %5 : tensor<1x2xf32>
  return %6 : tensor<1x2xf32>
}
