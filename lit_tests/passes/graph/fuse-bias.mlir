// RUN: irc-opt %s --pass-pipeline='fuse-bias' --verify-each | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32, 0.25>
!sum = !quant.uniform<i32:f32, 0.125>

// CHECK-LABEL: @add_then_subtract
// CHECK: graph.constant dense<[7, 17]>
// CHECK-NEXT: graph.dense %x, %w, %{{.*}} {clamp = [0, inf], layer = "fc"}
// CHECK-NEXT: return
func.func @add_then_subtract(%x: tensor<3x2x!a>) -> tensor<3x2x!sum> {
  %w = graph.constant dense<[[1, 2], [-3, 4]]> : tensor<2x2x!w>
  %b = graph.constant dense<[[10, 20]]> : tensor<1x2x!sum>
  %c = graph.constant dense<3> : tensor<!sum>
  %0 = graph.dense %x, %w {layer = "fc"} : tensor<3x2x!sum>
  %1 = graph.add %b, %0 {layer = "bias"} : tensor<3x2x!sum>
  %2 = graph.sub %1, %c {clamp = [0, inf]} : tensor<3x2x!sum>
  return %2 : tensor<3x2x!sum>
}

// CHECK-LABEL: @float
// CHECK: graph.constant dense<[1.5, 2.5]>
// CHECK-NEXT: graph.dense
// CHECK-NEXT: return
func.func @float(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %w = graph.constant dense<2.0> : tensor<2x2xf32>
  %b = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %c = graph.constant dense<0.5> : tensor<2xf32>
  %0 = graph.dense %x, %w, %b : tensor<3x2xf32>
  %1 = graph.add %0, %c : tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// CHECK-LABEL: @already_rounded
// CHECK: graph.add
func.func @already_rounded(%x: tensor<3x2x!a>) -> tensor<3x2x!a> {
  %w = graph.constant dense<1> : tensor<2x2x!w>
  %b = graph.constant dense<[10, 20]> : tensor<2x!a>
  %0 = graph.dense %x, %w : tensor<3x2x!a>
  %1 = graph.add %0, %b : tensor<3x2x!a>
  return %1 : tensor<3x2x!a>
}

// CHECK-LABEL: @clamped_per_row_or_negated
// CHECK: graph.add
// CHECK: graph.add
// CHECK: graph.sub
func.func @clamped_per_row_or_negated(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = graph.constant dense<2.0> : tensor<2x2xf32>
  %channels = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %rows = graph.constant dense<[1.0, 2.0]> : tensor<2x1xf32>
  %0 = graph.dense %x, %w {clamp = [0, inf]} : tensor<2x2xf32>
  %1 = graph.add %0, %channels : tensor<2x2xf32>
  %2 = graph.dense %1, %w : tensor<2x2xf32>
  %3 = graph.add %2, %rows : tensor<2x2xf32>
  %4 = graph.dense %3, %w : tensor<2x2xf32>
  %5 = graph.sub %channels, %4 : tensor<2x2xf32>
  return %5 : tensor<2x2xf32>
}
