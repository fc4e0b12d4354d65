// RUN: irc-opt %s | filecheck %s
// RUN: irc-opt - < %s | irc-opt | filecheck %s
// RUN: irc-opt %s --print-op-generic -o %t.mlir
// RUN: filecheck %s --check-prefix=GENERIC < %t.mlir
// RUN: irc-opt %t.mlir | filecheck %s
// RUN: irc-opt %s --elide-above 2 | filecheck %s --check-prefix=ELIDED
// RUN: irc-opt %s --mlir-elide-elementsattrs-if-larger=2 | filecheck %s --check-prefix=ELIDED

// GENERIC: "graph.constant"()
func.func @main() -> (tensor<2xi8>, tensor<3xi8>) {
  // CHECK: graph.constant dense<[1, 2]>
  // ELIDED: graph.constant dense<[1, 2]>
  %small = graph.constant dense<[1, 2]> : tensor<2xi8>
  // CHECK: graph.constant dense<[1, 2, 3]>
  // ELIDED: graph.constant dense<elided>
  %large = graph.constant dense<[1, 2, 3]> : tensor<3xi8>
  func.return %small, %large : tensor<2xi8>, tensor<3xi8>
}
