// RUN: irc-opt %s --pass-pipeline='unary-to-table' --verify-each | filecheck %s

!a = !quant.uniform<i8:f32, 0.05:-3>
!unsigned = !quant.uniform<u8:f32, 0.05:125>
!share = !quant.uniform<i8:f32, 0.00390625:-128>
!wide = !quant.uniform<i16:f32, 0.001>

// CHECK-LABEL: @chain
// CHECK-NEXT: graph.constant {{.*}} : tensor<256x
// CHECK-NEXT: graph.table %x, %{{.*}} {layer = "gate"}
// CHECK-NEXT: return
func.func @chain(%x: tensor<999x!unsigned>) -> tensor<999x!share> {
  %c = graph.constant dense<9> : tensor<!a>
  %0 = graph.requantize %x : tensor<999x!a>
  %1 = graph.sub %c, %0 : tensor<999x!a>
  %2 = graph.hard_swish %1 : tensor<999x!a>
  %3 = graph.logistic %2 {layer = "gate"} : tensor<999x!share>
  %4 = graph.clamp %3 {clamp = [-100, 100], layer = "limit"} : tensor<999x!share>
  return %4 : tensor<999x!share>
}

// CHECK-LABEL: @swish
// CHECK-NEXT: graph.constant
// CHECK-NEXT: graph.table %x
// CHECK-NEXT: return
func.func @swish(%x: tensor<999x!a>) -> tensor<999x!a> {
  %0 = graph.logistic %x : tensor<999x!share>
  %1 = graph.mul %x, %0 : tensor<999x!a>
  return %1 : tensor<999x!a>
}

// CHECK-LABEL: @identity
// CHECK-NEXT: graph.reshape %x
// CHECK-NEXT: return
func.func @identity(%x: tensor<999x!a>) -> tensor<1x999x!a> {
  %zero = graph.constant dense<-3> : tensor<1x1x!a>
  %0 = graph.add %x, %zero : tensor<1x999x!a>
  return %0 : tensor<1x999x!a>
}

// CHECK-LABEL: @just_a_clamp
// CHECK-NEXT: graph.clamp %x {clamp = [-3, 127], layer = "relu"}
// CHECK-NEXT: return
func.func @just_a_clamp(%x: tensor<999x!a>) -> tensor<999x!a> {
  %0 = graph.leaky_relu %x {alpha = 0.0, layer = "relu"} : tensor<999x!a>
  return %0 : tensor<999x!a>
}

// CHECK-LABEL: @not_functions_of_one_byte
// CHECK-NEXT: graph.constant
// CHECK-NEXT: graph.add
// CHECK-NEXT: graph.mul
// CHECK-NEXT: graph.requantize
// CHECK-NEXT: graph.requantize
func.func @not_functions_of_one_byte(%x: tensor<2x!a>, %y: tensor<2x!a>) -> tensor<2x!a> {
  %c = graph.constant dense<[1, 2]> : tensor<2x!a>
  %0 = graph.add %x, %y : tensor<2x!a>
  %1 = graph.mul %0, %c : tensor<2x!a>
  %2 = graph.requantize %1 : tensor<2x!wide>
  %3 = graph.requantize %2 : tensor<2x!a>
  return %3 : tensor<2x!a>
}

// CHECK-LABEL: @broadcast_by_the_constant
// CHECK: graph.add
func.func @broadcast_by_the_constant(%x: tensor<2x!a>) -> tensor<3x2x!a> {
  %c = graph.constant dense<1> : tensor<3x1x!a>
  %0 = graph.add %x, %c : tensor<3x2x!a>
  return %0 : tensor<3x2x!a>
}

// CHECK-LABEL: @cheap_integer_ops_stay
// CHECK-NOT: graph.table
// CHECK: return
func.func @cheap_integer_ops_stay(%x: tensor<64xi8>, %i: tensor<64xi8>) -> (tensor<64xi1>, tensor<64xi8>) {
  %c = graph.constant dense<3> : tensor<i8>
  %u = graph.constant dense<3> : tensor<ui8>
  %rows = graph.constant dense<[5, 1, 2]> : tensor<3xi8>
  %0 = graph.add %x, %c : tensor<64xi8>
  %1 = graph.clamp %0 {clamp = [-9, 90]} : tensor<64xi8>
  %2 = graph.cast %1 : tensor<64xui8>
  %3 = graph.shift_right %2, %u : tensor<64xui8>
  %4 = graph.less %3, %u : tensor<64xi1>
  %5 = graph.gather %rows, %i {axis = 0} : tensor<64xi8>
  return %4, %5 : tensor<64xi1>, tensor<64xi8>
}

// CHECK-LABEL: @a_division_takes_in_its_cheap_neighbours
// CHECK-NEXT: graph.constant
// CHECK-NEXT: graph.table %x
// CHECK-NEXT: return
func.func @a_division_takes_in_its_cheap_neighbours(%x: tensor<64xi8>) -> tensor<64xui8> {
  %c = graph.constant dense<3> : tensor<i8>
  %0 = graph.sub %c, %x : tensor<64xi8>
  %1 = graph.abs %0 : tensor<64xi8>
  %2 = graph.floor_div %1, %c : tensor<64xi8>
  %3 = graph.cast %2 : tensor<64xui8>
  return %3 : tensor<64xui8>
}
