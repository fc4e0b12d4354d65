// RUN: irc-opt %s --pass-pipeline='narrow-integers' --verify-each | filecheck %s

// CHECK-LABEL: @grows(%x: tensor<4xi64>
// CHECK-NEXT: graph.cast %x : tensor<4xi8>
// CHECK-NEXT: graph.mul {{.*}} : tensor<4xi8>
// CHECK-NEXT: graph.cast {{.*}} : tensor<4xi16>
// CHECK-NEXT: graph.constant dense<-3> : tensor<i16>
// CHECK-NEXT: graph.mul {{.*}} : tensor<4xi16>
// CHECK-NEXT: graph.cast {{.*}} : tensor<4xi64>
// CHECK-NEXT: return
func.func @grows(%x: tensor<4xi64> {irc.assumed = [0, 9]}) -> tensor<4xi64> {
  %square = graph.mul %x, %x : tensor<4xi64>
  %c = graph.constant dense<-3> : tensor<i64>
  %y = graph.mul %square, %c : tensor<4xi64>
  return %y : tensor<4xi64>
}

// The quotient is small, but the dividend must still fit.
// CHECK-LABEL: @operand_counts
// CHECK: graph.floor_div {{.*}} : tensor<4xui16>
func.func @operand_counts(%x: tensor<4xi64> {irc.assumed = [0, 60000]}) -> tensor<4xi64> {
  %c = graph.constant dense<1000> : tensor<i64>
  %y = graph.floor_div %x, %c : tensor<4xi64>
  return %y : tensor<4xi64>
}

// CHECK-LABEL: @nothing_assumed
// CHECK-NEXT: %y = graph.add %x, %x : tensor<4xi32>
func.func @nothing_assumed(%x: tensor<4xi32> {irc.measured = [0, 9]}) -> tensor<4xi32> {
  %y = graph.add %x, %x : tensor<4xi32>
  return %y : tensor<4xi32>
}

// CHECK-LABEL: @wide_before_its_clamp
// CHECK-NEXT: %y = graph.mul %x, %x {clamp = [0, 6]} : tensor<4xi32>
func.func @wide_before_its_clamp(%x: tensor<4xi32> {irc.assumed = [0, 99]}) -> tensor<4xi32> {
  %y = graph.mul %x, %x {clamp = [0, 6]} : tensor<4xi32>
  return %y : tensor<4xi32>
}
