// RUN: irc-opt %s --split-input-file --verify-diagnostics | filecheck %s
// RUN: not irc-opt %s --split-input-file -o %t 2>&1 | filecheck %s --check-prefix=ERRORS

// ERRORS: diagnostics.mlir:7:3: error: graph.reshape:
func.func @verifier(%x: tensor<2x3xf32>) -> tensor<7xf32> {
  // expected-error @below {{graph.reshape}}
  %y = graph.reshape %x : tensor<7xf32>
  func.return %y : tensor<7xf32>
}

// -----

// CHECK: {{^}}// -----
// CHECK: func.func @valid
// CHECK: {{^}}// -----
func.func @valid() {
  func.return
}

// -----

// ERRORS: diagnostics.mlir:23:{{[0-9]+}}: error:
func.func @parser(%x: ?) { // expected-error {{type}}
  func.return
}
