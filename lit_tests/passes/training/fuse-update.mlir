// RUN: irc-opt %s --pass-pipeline='fuse-update' --verify-each | filecheck %s

!g = tensor<1x2x2x2xf32>
!x = tensor<1x2x2x3xi8>
!w = tensor<2x1x1x2xi8>
!dw = tensor<2x1x1x2xf32>

// CHECK-LABEL: @first_channels
// CHECK-NEXT: graph.state
// CHECK-NEXT: graph.descend_weights %w, %g, %x, %step, %seed {{.*}}zero_point = -3{{.*}}rounding = truncate
// CHECK-NEXT: return
func.func @first_channels(%g: !g, %x: !x, %step: tensor<f32>, %seed: tensor<ui32>) -> !g {
  %w = graph.state dense<1> {key = "w"} : !w
  %dw = graph.weight_gradient %g, %x {zero_point = -3} : !dw
  %new = graph.descend %w, %dw, %step, %seed {rounding = truncate} : !w
  return %g : !g
}

// CHECK-LABEL: @dense
// CHECK-NEXT: graph.state
// CHECK-NEXT: graph.descend_weights %w, %g, %x, %step, %seed : tensor<2x2xi8>
// CHECK-NEXT: return
func.func @dense(%g: !g, %x: !x, %step: tensor<f32>, %seed: tensor<ui32>) -> !g {
  %w = graph.state dense<1> {key = "matrix"} : tensor<2x2xi8>
  %dw = graph.weight_gradient %g, %x : !dw
  %flat = graph.reshape %dw : tensor<2x2xf32>
  %new = graph.descend %w, %flat, %step, %seed : tensor<2x2xi8>
  return %g : !g
}

// CHECK-LABEL: @gradient_is_returned
// CHECK: graph.descend %w, %dw
func.func @gradient_is_returned(%g: !g, %x: !x, %step: tensor<f32>, %seed: tensor<ui32>) -> !dw {
  %w = graph.state dense<1> {key = "w"} : !w
  %dw = graph.weight_gradient %g, %x : !dw
  %new = graph.descend %w, %dw, %step, %seed : !w
  return %dw : !dw
}

// CHECK-LABEL: @state_is_the_input
// CHECK: graph.descend %w, %dw
func.func @state_is_the_input(%g: !dw, %step: tensor<f32>, %seed: tensor<ui32>) -> !dw {
  %w = graph.state dense<1> {key = "w"} : !w
  %dw = graph.weight_gradient %g, %w : !dw
  %new = graph.descend %w, %dw, %step, %seed : !w
  return %g : !dw
}
