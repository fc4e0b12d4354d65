// RUN: irc-opt %s --pass-pipeline='fuse-masked' --verify-each | filecheck %s

// CHECK-LABEL: @scaled
// CHECK-NEXT: graph.masked %g, %bits, %s : tensor<2x3xf32>
// CHECK-NEXT: return
func.func @scaled(%g: tensor<2x3xf32>, %bits: tensor<2x1xui8>, %s: tensor<3xf32>) -> tensor<2x3xf32> {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %keep = graph.unpack_mask %bits : tensor<2x3xi1>
  %0 = graph.select %keep, %g, %zero : tensor<2x3xf32>
  %1 = graph.mul %s, %0 : tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @scaled_by_row
// CHECK-NEXT: graph.masked %g, %bits :
// CHECK-NEXT: graph.mul
func.func @scaled_by_row(%g: tensor<3x3xf32>, %bits: tensor<3x1xui8>, %s: tensor<3x1xf32>) -> tensor<3x3xf32> {
  %0 = graph.masked %g, %bits : tensor<3x3xf32>
  %1 = graph.mul %0, %s : tensor<3x3xf32>
  return %1 : tensor<3x3xf32>
}

// CHECK-LABEL: @also_used_unscaled
// CHECK-NEXT: graph.masked %g, %bits :
// CHECK-NEXT: graph.mul
func.func @also_used_unscaled(%g: tensor<3xf32>, %bits: tensor<1xui8>, %s: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = graph.masked %g, %bits : tensor<3xf32>
  %1 = graph.mul %0, %s : tensor<3xf32>
  return %0, %1 : tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @not_against_zero
// CHECK: graph.select
func.func @not_against_zero(%g: tensor<3xf32>, %bits: tensor<1xui8>) -> tensor<3xf32> {
  %one = graph.constant dense<1.0> : tensor<f32>
  %keep = graph.unpack_mask %bits : tensor<3xi1>
  %0 = graph.select %keep, %g, %one : tensor<3xf32>
  return %0 : tensor<3xf32>
}
