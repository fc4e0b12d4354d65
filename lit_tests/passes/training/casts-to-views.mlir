// RUN: irc-opt %s --pass-pipeline='casts-to-views' --verify-each | filecheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>

// CHECK-LABEL: @same_storage
// CHECK-NEXT: graph.reinterpret %x
// CHECK-NEXT: graph.dequantize
func.func @same_storage(%x: tensor<8xi8>) -> tensor<8xf32> {
  %0 = graph.cast %x : tensor<8x!q>
  %1 = graph.dequantize %0 : tensor<8xf32>
  return %1 : tensor<8xf32>
}

// CHECK-LABEL: @other_storage
// CHECK-NEXT: graph.cast %x
func.func @other_storage(%x: tensor<8xi16>) -> tensor<8x!q> {
  %0 = graph.cast %x : tensor<8x!q>
  return %0 : tensor<8x!q>
}
