// RUN: irc-opt %s --pass-pipeline='hoist-updates' --verify-each | filecheck %s

!g = tensor<1x2x2x2xf32>
!w = tensor<2x1x1x2xf32>

// CHECK-LABEL: @after_the_last_reader
// CHECK: %dx = graph.input_gradient
// CHECK-NEXT: graph.weight_gradient
// CHECK-NEXT: graph.descend
// CHECK-NEXT: %dy = graph.input_gradient
func.func @after_the_last_reader(%g: !g, %x: !g, %v: !w, %step: tensor<f32>, %seed: tensor<ui32>) -> !g {
  %w = graph.state dense<1.0> {key = "w"} : !w
  %dx = graph.input_gradient %g, %w : !g
  %dy = graph.input_gradient %dx, %v : !g
  %dw = graph.weight_gradient %g, %x : !w
  %new = graph.descend %w, %dw, %step, %seed : !w
  return %dy : !g
}

// CHECK-LABEL: @shared_weights
// CHECK: %dx = graph.input_gradient
// CHECK-NEXT: %dy = graph.input_gradient
// CHECK-NEXT: graph.weight_gradient
// CHECK-NEXT: graph.descend
func.func @shared_weights(%g: !g, %x: !g, %step: tensor<f32>, %seed: tensor<ui32>) -> !g {
  %w = graph.state dense<1.0> {key = "w"} : !w
  %dx = graph.input_gradient %g, %w : !g
  %dy = graph.input_gradient %dx, %w : !g
  %dw = graph.weight_gradient %g, %x : !w
  %new = graph.descend %w, %dw, %step, %seed : !w
  return %dy : !g
}
