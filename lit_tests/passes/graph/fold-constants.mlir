// RUN: irc-opt %s --pass-pipeline='fold-constants' --verify-each | filecheck %s

!w = !quant.uniform<i8:f32, 0.5>

// CHECK-LABEL: @chain
// CHECK-NEXT: graph.constant dense<[2, 6, 4, 8]> {layer = "flat"}
// CHECK-NEXT: graph.add %x
func.func @chain(%x: tensor<4xi32>) -> tensor<4xi32> {
  %0 = graph.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %1 = graph.add %0, %0 : tensor<2x2xi32>
  %2 = graph.transpose %1 {permutation = [1, 0]} : tensor<2x2xi32>
  %3 = graph.reshape %2 {layer = "flat"} : tensor<4xi32>
  %4 = graph.add %x, %3 : tensor<4xi32>
  return %4 : tensor<4xi32>
}

// CHECK-LABEL: @would_bloat
// CHECK: graph.mul
func.func @would_bloat() -> tensor<64x64xi8> {
  %0 = graph.constant dense<2> : tensor<64x1xi8>
  %1 = graph.constant dense<3> : tensor<1x64xi8>
  %2 = graph.mul %0, %1 : tensor<64x64xi8>
  return %2 : tensor<64x64xi8>
}

// CHECK-LABEL: @large_but_no_larger
// CHECK-NEXT: graph.constant dense<2> : tensor<32x64xi8>
// CHECK-NEXT: return
func.func @large_but_no_larger() -> tensor<32x64xi8> {
  %0 = graph.constant dense<2> : tensor<64x32xi8>
  %1 = graph.transpose %0 {permutation = [1, 0]} : tensor<32x64xi8>
  return %1 : tensor<32x64xi8>
}

// CHECK-LABEL: @weights_may_grow
// CHECK-NEXT: graph.constant dense<1.0> : tensor<32x64xf32>
// CHECK-NEXT: graph.dense
func.func @weights_may_grow(%x: tensor<1x64xf32>) -> tensor<1x32xf32> {
  %0 = graph.constant dense<2> : tensor<64x32x!w>
  %1 = graph.dequantize %0 : tensor<64x32xf32>
  %2 = graph.transpose %1 {permutation = [1, 0]} : tensor<32x64xf32>
  %3 = graph.dense %x, %2 : tensor<1x32xf32>
  return %3 : tensor<1x32xf32>
}

// CHECK-LABEL: @several_results
// CHECK-NEXT: graph.constant dense<[9, 7]> : tensor<2xi8>
// CHECK-NEXT: graph.constant dense<[1, 3]> : tensor<2xi32>
// CHECK-NEXT: return
func.func @several_results() -> (tensor<2xi8>, tensor<2xi32>) {
  %x = graph.constant dense<[4, 9, -2, 7]> : tensor<4xi8>
  %v, %i = graph.top_k %x {count = 2} : tensor<2xi8>, tensor<2xi32>
  return %v, %i : tensor<2xi8>, tensor<2xi32>
}
