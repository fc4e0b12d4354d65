// RUN: irc-opt %s --split-input-file --emit fhe | filecheck %s

// Constants are carried along, and added once at the end. The width holds every proved bound.
// CHECK: input 'input0': encrypted, 0..7
// CHECK: output 'output0': encrypted, -6..2
// CHECK: table look-ups: 0
// CHECK: @main(%arg0: tensor<2x!FHE.esint<4>>, %arg1: tensor<2x!FHE.esint<4>>) -> (tensor<2x!FHE.esint<4>>)
// CHECK-NEXT: "FHELinalg.neg_eint"(%arg0)
// CHECK-NEXT: "FHELinalg.sub_eint"(%0, %arg1)
// CHECK-NEXT: arith.constant dense<2> : tensor<1xi5>
// CHECK-NEXT: "FHELinalg.add_eint_int"
// CHECK-NEXT: return
func.func @main(%x: tensor<2xi32> {irc.assumed = [0, 7]}, %y: tensor<2xi32> {irc.assumed = [0, 1]}) -> tensor<2xi32> {
  %one = graph.constant dense<1> : tensor<i32>
  %a = graph.sub %one, %x : tensor<2xi32>
  %b = graph.sub %a, %y : tensor<2xi32>
  %c = graph.add %b, %one : tensor<2xi32>
  return %c : tensor<2xi32>
}

// -----

// A chain through floats is one table, in two's-complement order.
// CHECK: table look-ups: 3, on up to 2 bits
// CHECK: arith.constant dense<[0, 8, -9, -8]> : tensor<4xi64>
// CHECK-NEXT: "FHELinalg.apply_lookup_table"(%arg0, %0) : (tensor<3x!FHE.esint<2>>, tensor<4xi64>) -> tensor<3x!FHE.esint<5>>
// CHECK-NEXT: return
func.func @main(%x: tensor<3xi8> {irc.assumed = [-2, 1]}) -> tensor<3xi8> {
  %ten = graph.constant dense<10.0> : tensor<f32>
  %f = graph.cast %x : tensor<3xf32>
  %s = graph.sin %f : tensor<3xf32>
  %m = graph.mul %s, %ten : tensor<3xf32>
  %y = graph.cast %m : tensor<3xi8>
  return %y : tensor<3xi8>
}

// -----

// The float boundary goes. Bias, zero points, requantisation and activation are all in the tables.
// CHECK: input 'input0': encrypted, -2..1, scale 0.5, zero point -1
// CHECK: table look-ups: 2, on up to 4 bits
// CHECK: arith.constant dense<{{.*}}> : tensor<3x2xi5>
// CHECK-NEXT: "FHELinalg.matmul_eint_int"(%arg0, %0) : (tensor<1x3x!FHE.esint<4>>, tensor<3x2xi5>)
// CHECK-NOT: FHELinalg.add
// CHECK: "FHELinalg.apply_mapped_lookup_table"
// CHECK-NEXT: return
!q = !quant.uniform<i2:f32, 0.5:-1>
func.func @main(%x: tensor<1x3xf32>) -> tensor<1x2xf32> {
  %w = graph.constant dense<[[1, -1, 1], [-2, 0, 1]]> : tensor<2x3x!quant.uniform<i2:f32, 0.5>>
  %b = graph.constant dense<[1, -2]> : tensor<2xi32>
  %q = graph.quantize %x : tensor<1x3x!q>
  %d = graph.dense %q, %w, %b : tensor<1x2x!q>
  %r = graph.clamp %d {clamp = [-1, 1]} : tensor<1x2x!q>
  %y = graph.dequantize %r : tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}

// -----

// CHECK: "FHE.zero_tensor"
// CHECK: "FHELinalg.transpose"(%arg0) {axes = [0, 3, 1, 2]}
// CHECK: "FHELinalg.conv2d"{{.*}}{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 1]> : tensor<2xi64>, group = 1}
// CHECK-SAME: tensor<1x1x4x3x!FHE.esint<4>>, tensor<1x1x2x2xi5>
!q = !quant.uniform<i2:f32, 1.0>
func.func @main(%x: tensor<1x3x3x1x!q>) -> tensor<1x2x2x1xi32> {
  %w = graph.constant dense<[1, -1, 1, 1]> : tensor<1x2x2x1x!q>
  %y = graph.conv2d %x, %w {strides = [2, 1], pads = [1, 0, 0, 0]} : tensor<1x2x2x1xi32>
  return %y : tensor<1x2x2x1xi32>
}

// -----

// CHECK: tensor.expand_shape %arg0
// CHECK: "FHELinalg.sum"{{.*}}{axes = [1], keep_dims = true}
// CHECK: arith.constant dense<[1, 0]> : tensor<2xindex>
// CHECK-NEXT: "FHELinalg.fancy_index"{{.*}}-> tensor<2x!FHE.eint<4>>
func.func @main(%x: tensor<6xi32> {irc.assumed = [0, 3]}) -> tensor<2xi32> {
  %m = graph.reshape %x : tensor<2x3xi32>
  %s = graph.sum %m {axes = [1]} : tensor<2xi32>
  %y = graph.slice %s {starts = [1], steps = [-1]} : tensor<2xi32>
  return %y : tensor<2xi32>
}

// -----

// A table is not made wide by another use of its operand.
// CHECK: @main(%arg0: tensor<1x!FHE.eint<9>>)
// CHECK: "FHELinalg.reinterpret_precision"{{.*}}-> tensor<1x!FHE.eint<2>>
// CHECK-NEXT: arith.constant dense<[0, 1, 4, 9]>
func.func @main(%x: tensor<1xi32> {irc.assumed = [0, 3]}) -> (tensor<1xi32>, tensor<1xi32>) {
  %hundred = graph.constant dense<100> : tensor<i32>
  %wide = graph.mul %x, %hundred : tensor<1xi32>
  %square = graph.mul %x, %x : tensor<1xi32>
  return %wide, %square : tensor<1xi32>, tensor<1xi32>
}

// -----

// Eight copies have 64 times the variance, where Concrete reckons 8. A zero of 1 + 2 * 2**2 makes up for it.
// CHECK: %[[SUM:.*]] = "FHELinalg.sum"
// CHECK-NEXT: "FHELinalg.sub_eint"(%[[SUM]], %[[SUM]])
// CHECK-NEXT: arith.constant dense<2>
func.func @main(%x: tensor<1xi32> {irc.assumed = [0, 1]}) -> tensor<1xi32> {
  %copies = graph.broadcast %x : tensor<8xi32>
  %y = graph.sum %copies {axes = [0], keep_dims = true} : tensor<1xi32>
  return %y : tensor<1xi32>
}

// -----

// Concrete reckons the noise of a product rightly only if its factors are not negative, or are signs.
// CHECK: arith.constant dense<[1, 30]>
// CHECK: arith.constant dense<[-1, 1]>
func.func @main(%x: tensor<2xi32> {irc.assumed = [0, 1]}) -> tensor<2xi32> {
  %factors = graph.constant dense<[-1, 30]> : tensor<2xi32>
  %y = graph.mul %x, %factors : tensor<2xi32>
  return %y : tensor<2xi32>
}
