// RUN: irc-opt %s --pass-pipeline='sink-transposes' --verify-each | filecheck %s

!nhwc = tensor<1x4x5x2xf32>
!nchw = tensor<1x2x4x5xf32>

// CHECK-LABEL: @residual_with_scales
// CHECK-NEXT: %[[S:.*]] = graph.constant dense<[2.0, 3.0]> : tensor<2xf32>
// CHECK-NEXT: %[[M:.*]] = graph.mul %x, %[[S]]
// CHECK-NEXT: %[[A:.*]] = graph.add %[[M]], %x
// CHECK-NEXT: return %[[A]]
func.func @residual_with_scales(%x: !nhwc) -> !nhwc {
  %s = graph.constant dense<[2.0, 3.0]> : tensor<2x1x1xf32>
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : !nchw
  %1 = graph.mul %0, %s : !nchw
  %2 = graph.add %1, %0 : !nchw
  %3 = graph.transpose %2 {permutation = [0, 2, 3, 1]} : !nhwc
  return %3 : !nhwc
}

// CHECK-LABEL: @ops_that_name_axes
// CHECK-NEXT: graph.concat %x, %y {axis = 3}
// CHECK-NEXT: graph.pad {{.*}} {before = [0, 1, 2, 0], after = [0, 0, 0, 0]
// CHECK-NEXT: graph.slice {{.*}} {starts = [0, 0, 0, 1], steps = [1, 2, 1, 1]}
// CHECK-NEXT: graph.gather {{.*}} {axis = 2}
// CHECK-NEXT: graph.sum {{.*}} {axes = [1, 2]}
// CHECK-NEXT: return
func.func @ops_that_name_axes(%x: !nhwc, %y: !nhwc, %i: tensor<6xi32>) -> tensor<1x3xf32> {
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : !nchw
  %1 = graph.transpose %y {permutation = [0, 3, 1, 2]} : !nchw
  %2 = graph.concat %0, %1 {axis = 1} : tensor<1x4x4x5xf32>
  %3 = graph.pad %2 {before = [0, 0, 1, 2], after = [0, 0, 0, 0], value = 0} : tensor<1x4x5x7xf32>
  %4 = graph.slice %3 {starts = [0, 1, 0, 0], steps = [1, 1, 2, 1]} : tensor<1x3x3x7xf32>
  %5 = graph.gather %4, %i {axis = 3} : tensor<1x3x3x6xf32>
  %6 = graph.sum %5 {axes = [2, 3]} : tensor<1x3xf32>
  return %6 : tensor<1x3xf32>
}

// CHECK-LABEL: @merged_axes
// CHECK-NOT: graph.transpose
// CHECK: return
func.func @merged_axes(%x: !nhwc) -> tensor<1x20x2xf32> {
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : !nchw
  %1 = graph.reshape %0 : tensor<1x2x20xf32>
  %2 = graph.transpose %1 {permutation = [0, 2, 1]} : tensor<1x20x2xf32>
  return %2 : tensor<1x20x2xf32>
}

// CHECK-LABEL: @into_dense
// CHECK-NEXT: graph.reshape %x
// CHECK-NEXT: graph.constant dense<{{\[+}}0.0, 3.0, 1.0, 4.0, 2.0, 5.0]]>
// CHECK-NEXT: graph.dense
func.func @into_dense(%x: tensor<1x3x2xf32>) -> tensor<1x1xf32> {
  %w = graph.constant dense<[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<1x6xf32>
  %0 = graph.transpose %x {permutation = [0, 2, 1]} : tensor<1x2x3xf32>
  %1 = graph.reshape %0 : tensor<1x6xf32>
  %2 = graph.dense %1, %w : tensor<1x1xf32>
  return %2 : tensor<1x1xf32>
}

// CHECK-LABEL: @into_matmul
// CHECK-NEXT: graph.matmul %q, %k {transposed = true}
func.func @into_matmul(%q: tensor<2x3x4xf32>, %k: tensor<2x5x4xf32>) -> tensor<2x3x5xf32> {
  %0 = graph.transpose %k {permutation = [0, 2, 1]} : tensor<2x4x5xf32>
  %1 = graph.matmul %q, %0 : tensor<2x3x5xf32>
  return %1 : tensor<2x3x5xf32>
}

// CHECK-LABEL: @sinks_but_not_into_a_larger_tensor
// CHECK-NEXT: graph.tanh %x
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.pad
func.func @sinks_but_not_into_a_larger_tensor(%x: !nhwc) -> tensor<1x2x6x5xf32> {
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : !nchw
  %1 = graph.tanh %0 : !nchw
  %2 = graph.pad %1 {before = [0, 0, 1, 0], after = [0, 0, 1, 0], value = 0} : tensor<1x2x6x5xf32>
  return %2 : tensor<1x2x6x5xf32>
}

// CHECK-LABEL: @one_would_become_two
// CHECK-NEXT: graph.transpose %x
// CHECK-NOT: graph.transpose
// CHECK: return
func.func @one_would_become_two(%x: !nhwc) -> (!nchw, !nchw) {
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : !nchw
  %1 = graph.tanh %0 : !nchw
  %2 = graph.exp %0 : !nchw
  return %1, %2 : !nchw, !nchw
}

// CHECK-LABEL: @features_are_an_output_too
// CHECK: graph.transpose %x
func.func @features_are_an_output_too(%x: tensor<1x3x2xf32>) -> (tensor<1x1xf32>, tensor<1x6xf32>) {
  %w = graph.constant dense<[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<1x6xf32>
  %0 = graph.transpose %x {permutation = [0, 2, 1]} : tensor<1x2x3xf32>
  %1 = graph.reshape %0 : tensor<1x6xf32>
  %2 = graph.dense %1, %w : tensor<1x1xf32>
  return %2, %1 : tensor<1x1xf32>, tensor<1x6xf32>
}

// CHECK-LABEL: @softmax_needs_its_axis_last
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.softmax
// CHECK-NEXT: graph.transpose
func.func @softmax_needs_its_axis_last(%x: !nhwc) -> !nhwc {
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : !nchw
  %1 = graph.softmax %0 : !nchw
  %2 = graph.transpose %1 {permutation = [0, 2, 3, 1]} : !nhwc
  return %2 : !nhwc
}
