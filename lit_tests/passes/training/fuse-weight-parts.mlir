// RUN: irc-opt %s --pass-pipeline='fuse-weight-parts' --verify-each | filecheck %s

!g = tensor<1x2x2x4xf32>

// CHECK-LABEL: @last_axis
// CHECK-NEXT: graph.input_gradient %g, %a, %b
// CHECK-NEXT: return
func.func @last_axis(%g: !g, %a: tensor<4x1x1x1xi8>, %b: tensor<4x1x1x3xi8>) -> !g {
  %w = graph.concat %a, %b {axis = 3} : tensor<4x1x1x4xi8>
  %dx = graph.input_gradient %g, %w : !g
  return %dx : !g
}

// CHECK-LABEL: @another_axis
// CHECK: graph.input_gradient %g, %w :
func.func @another_axis(%g: !g, %a: tensor<2x1x1x4xi8>) -> !g {
  %w = graph.concat %a, %a {axis = 0} : tensor<4x1x1x4xi8>
  %dx = graph.input_gradient %g, %w : !g
  return %dx : !g
}

// CHECK-LABEL: @within_a_multiplier
// CHECK: graph.input_gradient %g, %w {
func.func @within_a_multiplier(%g: !g, %a: tensor<1x1x1x1xi8>, %b: tensor<1x1x1x3xi8>) -> tensor<1x2x2x2xf32> {
  %w = graph.concat %a, %b {axis = 3} : tensor<1x1x1x4xi8>
  %dx = graph.input_gradient %g, %w {depthwise = true} : tensor<1x2x2x2xf32>
  return %dx : tensor<1x2x2x2xf32>
}
