// RUN: irc-opt %s --pass-pipeline='select-kernels{target=c tuned=false}' | filecheck %s
// RUN: not irc-opt %s --pass-pipeline='select-kernels{target=m4}' 2>&1 | filecheck %s --check-prefix=WRONG

// CHECK: builtin.module attributes {irc.target = "c"
// WRONG: unknown target 'm4'; the targets are host, c, cortex-m0
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
  // A constant runs no code, so it gets no kernel.
  // CHECK: graph.constant dense<[{{.}}1.0, 2.0]]> : tensor<1x2xf32>
  %w = graph.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  // CHECK-NEXT: graph.dense %x, %w {irc.kernel = "plain_dense"}
  %y = graph.dense %x, %w : tensor<1x1xf32>
  func.return %y : tensor<1x1xf32>
}
