// RUN: irc-opt %s --pass-pipeline='strip-float-boundary' --verify-each | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>
!b = !quant.uniform<i8:f32, 0.25>

// CHECK-LABEL: @through_moves
// CHECK-SAME: %x: tensor<6x!quant.uniform<i8:f32, 0.5:-3>> {irc.name = "audio"}
// CHECK-SAME: tensor<3x2x!quant.uniform<i8:f32, 0.25>> {irc.name = "scores"}
// CHECK-NEXT: graph.reshape %x {layer = "in"}
// CHECK-NEXT: graph.requantize
// CHECK-NEXT: graph.transpose %{{.*}} {permutation = [1, 0], layer = "out"}
// CHECK-NEXT: return
func.func @through_moves(%x: tensor<6xf32> {irc.name = "audio"}) -> (tensor<3x2xf32> {irc.name = "scores"}) {
  %0 = graph.reshape %x {layer = "in"} : tensor<2x3xf32>
  %1 = graph.quantize %0 : tensor<2x3x!a>
  %2 = graph.requantize %1 : tensor<2x3x!b>
  %3 = graph.dequantize %2 : tensor<2x3xf32>
  %4 = graph.transpose %3 {permutation = [1, 0], layer = "out"} : tensor<3x2xf32>
  return %4 : tensor<3x2xf32>
}

// CHECK-LABEL: @input_also_needed_as_float(%x: tensor<6xf32>)
// CHECK-NEXT: %q = graph.quantize
// CHECK-NEXT: graph.dequantize
// CHECK-NEXT: %sum = graph.add
// CHECK-NEXT: return %q, %sum
func.func @input_also_needed_as_float(%x: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %q = graph.quantize %x : tensor<6x!a>
  %f = graph.dequantize %q : tensor<6xf32>
  %sum = graph.add %x, %f : tensor<6xf32>
  return %f, %sum : tensor<6xf32>, tensor<6xf32>
}

// CHECK-LABEL: @two_scales(%x: tensor<6xf32>)
func.func @two_scales(%x: tensor<6xf32>) -> (tensor<6x!a>, tensor<6x!b>) {
  %0 = graph.quantize %x : tensor<6x!a>
  %1 = graph.quantize %x : tensor<6x!b>
  return %0, %1 : tensor<6x!a>, tensor<6x!b>
}

// Only a rounding other than the default is left as a mark, for whoever quantises the input now.
// CHECK-LABEL: @rounding
// CHECK-SAME: %x: tensor<6x!quant.uniform<i8:f32, 0.25>> {irc.rounding = "half_even"}
// CHECK-SAME: %y: tensor<6x!quant.uniform<i8:f32, 0.25>>)
func.func @rounding(%x: tensor<6xf32>, %y: tensor<6xf32>) -> (tensor<6x!b>, tensor<6x!b>) {
  %0 = graph.quantize %x {rounding = half_even} : tensor<6x!b>
  %1 = graph.quantize %y : tensor<6x!b>
  return %0, %1 : tensor<6x!b>, tensor<6x!b>
}
