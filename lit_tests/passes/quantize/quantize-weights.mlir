// RUN: irc-opt %s --pass-pipeline='quantize-weights{bits=2}' --verify-each | filecheck %s
// RUN: irc-opt %s --pass-pipeline='quantize-weights{bits=2 capabilities=imx500}' | filecheck %s --check-prefix=TABLE
// RUN: irc-opt %s --pass-pipeline='quantize-weights{capabilities=affine}' | filecheck %s --check-prefix=AFFINE
// RUN: not irc-opt %s --pass-pipeline='quantize-weights{bits=3 capabilities=imx500}' 2>&1 | filecheck %s --check-prefix=WIDTH

// WIDTH: set 'FullyConnected' has no 3-bit weights; it has 2, 4, 8 bits

// CHECK-LABEL: @shared_weights
// CHECK-NEXT: graph.constant dense<{{\[+}}-2, -1, 0, 1], [1, 0, -2, -2]]> : {{.*}}<i2:f32:0, {0.5,2.0}>
// CHECK-NEXT: %[[W:.*]] = graph.dequantize
// CHECK-NEXT: graph.dense %x, %[[W]] :
// CHECK-NEXT: graph.dense %y, %[[W]] :
// TABLE: graph.constant {{.*}}<i8:f32:0,
// TABLE: graph.dense {{.*}}irc.table_bits = 2
// AFFINE: graph.constant {{.*}}<i8:f32, {{[0-9.]+}}:42>
func.func @shared_weights(%x: tensor<1x4xf32>, %y: tensor<1x4xf32>) -> (tensor<1x2xf32>, tensor<1x2xf32>) {
  %w = graph.constant dense<[[-1.0, -0.5, 0.0, 0.5], [2.0, 0.0, -4.0, -4.0]]> : tensor<2x4xf32>
  %0 = graph.dense %x, %w : tensor<1x2xf32>
  %1 = graph.dense %y, %w : tensor<1x2xf32>
  return %0, %1 : tensor<1x2xf32>, tensor<1x2xf32>
}

// CHECK-LABEL: @weights_that_are_an_input
// CHECK-NEXT: graph.dense %x, %w :
func.func @weights_that_are_an_input(%x: tensor<1x4xf32>, %w: tensor<2x4xf32>) -> tensor<1x2xf32> {
  %0 = graph.dense %x, %w : tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}
