// REQUIRES: mlir-opt
// RUN: irc-opt %s --print-op-generic -o %t
// RUN: %mlir-opt %t | irc-opt - | filecheck %s
// RUN: %mlir-opt %t --canonicalize --cse --mlir-print-op-generic | irc-opt - | filecheck %s

// mlir-opt prints 16777216.0 and the infinities as hexadecimal bits, and equal bytes as a splat.
!coarse = !quant.uniform<i8:f32, 16777216.0:-3>
!weight = !quant.uniform<i4<-7:7>:f32:0, {0.1,0.25}>

// CHECK:      func.func @main(%{{.*}}: tensor<2x!quant.uniform<i8:f32, 16777216.0:-3>> {irc.name = "x"})
// CHECK-NEXT:   graph.constant dense<-1> : tensor<2x2x!quant.uniform<i4<-7:7>:f32:0, {0.1,0.25}>>
// CHECK-NEXT:   graph.state dense<[-0.0, inf]> {key = "sum"}
// CHECK-NEXT:   graph.dequantize
// CHECK-NEXT:   graph.add %{{.*}} {clamp = [-inf, 16777216], layer = "a \22b\22"}
// CHECK-NEXT:   graph.assign
func.func @main(%x: tensor<2x!coarse> {irc.name = "x"}) -> tensor<2x2x!weight> {
  %w = graph.constant dense<-1> : tensor<2x2x!weight>
  %sum = graph.state dense<[-0.0, inf]> {key = "sum"} : tensor<2xf32>
  %real = graph.dequantize %x : tensor<2xf32>
  %more = graph.add %sum, %real {clamp = [-inf, 16777216.0], layer = "a \"b\""} : tensor<2xf32>
  %unused = graph.assign %sum, %more : tensor<2xf32>
  func.return %w : tensor<2x2x!weight>
}
