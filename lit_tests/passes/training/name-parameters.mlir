// RUN: irc-opt %s --split-input-file --pass-pipeline='name-parameters,cse' --verify-each | filecheck %s
// RUN: irc-opt %s --split-input-file --pass-pipeline='name-parameters{hold=true}' --verify-each | filecheck %s --check-prefix=HOLD

// Equal layers get different names, so they are not merged. Neither has a bias.
// CHECK-LABEL: @equal
// CHECK: graph.dense {{.*}}irc.parameters = ["#0", ""]
// CHECK: graph.dense {{.*}}irc.parameters = ["#1", ""]
// HOLD-LABEL: @equal
// HOLD-NOT: graph.state
func.func @equal(%x: tensor<1x2xf32>) -> (tensor<1x1xf32>, tensor<1x1xf32>) {
  %w = graph.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %v = graph.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %a = graph.dense %x, %w : tensor<1x1xf32>
  %b = graph.dense %x, %v : tensor<1x1xf32>
  func.return %a, %b : tensor<1x1xf32>, tensor<1x1xf32>
}

// -----

// A tie through a transpose can learn only from one state.
// CHECK: irc.cannot_learn = ["#0",
// HOLD-LABEL: @tied
// HOLD: %[[W:.*]] = graph.state {{.*}}key = "a.weight"
// HOLD: graph.dense %{{.*}}, %[[W]]
// HOLD: graph.transpose %[[W]]
func.func @tied(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = graph.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %a = graph.dense %x, %w {layer = "a"} : tensor<1x1xf32>
  %t = graph.transpose %w {permutation = [1, 0]} : tensor<2x1xf32>
  %b = graph.dense %a, %t {layer = "b"} : tensor<1x2xf32>
  func.return %b : tensor<1x2xf32>
}

// -----

// Names that a frontend gave are kept.
// CHECK-LABEL: @named
// CHECK: irc.parameters = ["", ""]
// HOLD-LABEL: @named
// HOLD: irc.parameters = ["", ""]
func.func @named(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
  %w = graph.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %a = graph.dense %x, %w {irc.parameters = ["", ""]} : tensor<1x1xf32>
  func.return %a : tensor<1x1xf32>
}
