// RUN: irc-opt %s --pass-pipeline='fuse-activation' --verify-each | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>

// CHECK-LABEL: @through_reshape
// CHECK: graph.dense %x, %w {clamp = [-3, 9], layer = "fc"}
// CHECK-NEXT: graph.reshape %{{.*}} {layer = "flat"}
// CHECK-NEXT: return
func.func @through_reshape(%x: tensor<8x2x!a>) -> tensor<16x!a> {
  %w = graph.constant dense<[[1, 2], [-3, 4]]> : tensor<2x2x!quant.uniform<i8:f32, 0.03>>
  %0 = graph.dense %x, %w {clamp = [-20, 9], layer = "fc"} : tensor<8x2x!a>
  %1 = graph.reshape %0 {layer = "flat"} : tensor<16x!a>
  %2 = graph.clamp %1 {clamp = [-3, inf], layer = "relu"} : tensor<16x!a>
  return %2 : tensor<16x!a>
}

// CHECK-LABEL: @unnamed_producer
// CHECK-NEXT: graph.add %x, %x {clamp = [0, inf], layer = "relu"}
// CHECK-NEXT: return
func.func @unnamed_producer(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = graph.add %x, %x : tensor<8xf32>
  %1 = graph.clamp %0 {clamp = [0, inf], layer = "relu"} : tensor<8xf32>
  return %1 : tensor<8xf32>
}

// CHECK-LABEL: @also_needed_unclamped
// CHECK-NEXT: graph.add %x, %x :
// CHECK-NEXT: graph.clamp
func.func @also_needed_unclamped(%x: tensor<8x!a>) -> (tensor<8x!a>, tensor<8x!a>) {
  %0 = graph.add %x, %x : tensor<8x!a>
  %1 = graph.clamp %0 {clamp = [0, 6]} : tensor<8x!a>
  return %0, %1 : tensor<8x!a>, tensor<8x!a>
}

// CHECK-LABEL: @padding_is_clamped_too
// CHECK: graph.pad
// CHECK-NEXT: graph.clamp
func.func @padding_is_clamped_too(%x: tensor<8x!a>) -> tensor<9x!a> {
  %0 = graph.add %x, %x : tensor<8x!a>
  %1 = graph.pad %0 {before = [1], after = [0], value = -9} : tensor<9x!a>
  %2 = graph.clamp %1 {clamp = [0, 6]} : tensor<9x!a>
  return %2 : tensor<9x!a>
}
