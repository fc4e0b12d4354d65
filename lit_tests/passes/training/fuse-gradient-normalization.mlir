// RUN: irc-opt %s --pass-pipeline='fuse-gradient-normalization' --verify-each | filecheck %s

// CHECK-LABEL: @multiply_first
// CHECK-NEXT: graph.normalize_gradient %g {axes = [1]}
func.func @multiply_first(%g: tensor<5x5xf32>) -> tensor<5x5xi8> {
  %limit = graph.constant dense<127.0> : tensor<f32>
  %0 = graph.abs %g : tensor<5x5xf32>
  %1 = graph.reduce_max %0 {axes = [1], keep_dims = true} : tensor<5x1xf32>
  %2 = graph.mul %limit, %g : tensor<5x5xf32>
  %3 = graph.div %2, %1 : tensor<5x5xf32>
  %4 = graph.cast %3 : tensor<5x5xi8>
  return %4 : tensor<5x5xi8>
}

// CHECK-LABEL: @divide_first
// CHECK-NEXT: graph.normalize_gradient %g {axes = [0], form = divide_first}
func.func @divide_first(%g: tensor<5x5xf32>) -> tensor<5x5xi8> {
  %limit = graph.constant dense<127.0> : tensor<f32>
  %0 = graph.abs %g : tensor<5x5xf32>
  %1 = graph.reduce_max %0 {axes = [0]} : tensor<5xf32>
  %2 = graph.div %g, %1 : tensor<5x5xf32>
  %3 = graph.mul %2, %limit : tensor<5x5xf32>
  %4 = graph.cast %3 : tensor<5x5xi8>
  return %4 : tensor<5x5xi8>
}

// CHECK-LABEL: @by_step
// CHECK-NEXT: graph.normalize_gradient %g {axes = [0, 1], form = by_step}
func.func @by_step(%g: tensor<5x5xf32>) -> tensor<5x5xi8> {
  %limit = graph.constant dense<127.0> : tensor<f32>
  %0 = graph.abs %g : tensor<5x5xf32>
  %1 = graph.reduce_max %0 {axes = [0, 1]} : tensor<f32>
  %2 = graph.div %1, %limit : tensor<f32>
  %3 = graph.div %g, %2 : tensor<5x5xf32>
  %4 = graph.cast %3 : tensor<5x5xi8>
  return %4 : tensor<5x5xi8>
}

// The rows' peaks divide the columns.
// CHECK-LABEL: @crossed
// CHECK-NOT: normalize_gradient
func.func @crossed(%g: tensor<5x5xf32>) -> tensor<5x5xi8> {
  %limit = graph.constant dense<127.0> : tensor<f32>
  %0 = graph.abs %g : tensor<5x5xf32>
  %1 = graph.reduce_max %0 {axes = [1]} : tensor<5xf32>
  %2 = graph.mul %g, %limit : tensor<5x5xf32>
  %3 = graph.div %2, %1 : tensor<5x5xf32>
  %4 = graph.cast %3 : tensor<5x5xi8>
  return %4 : tensor<5x5xi8>
}
