// RUN: irc-opt %s --pass-pipeline='fuse-padding,fuse-activation,unary-to-table,canonicalize,pack-clamp-masks' --verify-each | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>

// The padding is fused, and the later clamp is not: it would change the mask.
// CHECK-LABEL: @convolution
// CHECK: %[[Y:.*]] = graph.conv2d %x, %w {{.*}}pads = [1, 0, 0, 0]
// CHECK-NEXT: %[[BITS:.*]] = graph.clamp_mask %[[Y]], %x, %w : tensor<1x3x2x1xui8>
// CHECK-NEXT: graph.clamp %[[Y]]
// CHECK-NEXT: graph.unpack_mask %[[BITS]] : tensor<1x3x2x2xi1>
func.func @convolution(%x: tensor<1x2x2x1x!a>) -> (tensor<1x3x2x2x!a>, tensor<1x3x2x2xi1>) {
  %w = graph.constant dense<[[[[1]]], [[[-3]]]]> : tensor<2x1x1x1x!quant.uniform<i8:f32, 0.03>>
  %p = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 0, 0], value = -3} : tensor<1x3x2x1x!a>
  %y = graph.conv2d %p, %w : tensor<1x3x2x2x!a>
  %z = graph.clamp %y {clamp = [-3, inf]} : tensor<1x3x2x2x!a>
  %keep = graph.within_clamp %y, %p, %w : tensor<1x3x2x2xi1>
  return %z, %keep : tensor<1x3x2x2x!a>, tensor<1x3x2x2xi1>
}

// A watched op does not become a table.
// CHECK-LABEL: @doubled
// CHECK-NEXT: %[[Y:.*]] = graph.add %x, %x
// CHECK-NEXT: graph.clamp_mask %[[Y]], %x, %x : tensor<2xui8>
func.func @doubled(%x: tensor<9x!a>) -> (tensor<9x!a>, tensor<9xi1>) {
  %y = graph.add %x, %x : tensor<9x!a>
  %keep = graph.within_clamp %y, %x, %x : tensor<9xi1>
  return %y, %keep : tensor<9x!a>, tensor<9xi1>
}

// CHECK-LABEL: @float_layer
// CHECK-NEXT: %[[RAW:.*]] = graph.dense %x, %w : tensor<2x3xf32>
// CHECK-NEXT: %[[Y:.*]] = graph.clamp %[[RAW]] {clamp = [0, 6]}
// CHECK-NEXT: graph.clamp_mask %[[Y]], %[[RAW]] : tensor<2x1xui8>
func.func @float_layer(%x: tensor<2x4xf32>, %w: tensor<3x4xf32>) -> (tensor<2x3xf32>, tensor<2x3xi1>) {
  %y = graph.dense %x, %w {clamp = [0, 6]} : tensor<2x3xf32>
  %keep = graph.within_clamp %y, %x, %w : tensor<2x3xi1>
  return %y, %keep : tensor<2x3xf32>, tensor<2x3xi1>
}

// CHECK-LABEL: @unwatched
// CHECK-NEXT: graph.dense %x, %w {clamp = [0, 6]}
// CHECK-NEXT: return
func.func @unwatched(%x: tensor<2x4xf32>, %w: tensor<3x4xf32>) -> tensor<2x3xf32> {
  %y = graph.dense %x, %w {clamp = [0, 6]} : tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}
