// RUN: curves-opt %s -p 'check-curves,lower-curves{tolerance=0.01}' --verify-diagnostics --timing -o %t 2> %t.timing
// RUN: filecheck %s --input-file %t
// RUN: filecheck %s --input-file %t.timing --check-prefix=TIMING

// Two passes ask for the analysis of two functions, and it is computed once for each function.
// TIMING: 2 (A) Magnitudes

// CHECK-LABEL: @bounded
// CHECK:      %[[A:.*]] = graph.constant dense<3.0>
// CHECK-NEXT: %[[B:.*]] = graph.constant dense<2.0>
// CHECK-NEXT: %[[PRODUCT:.*]] = graph.mul %t, %[[B]] {layer = "bend"}
// CHECK-NEXT: %y = graph.add %[[PRODUCT]], %[[A]] {layer = "bend"}
// CHECK-NEXT: func.return %y
func.func @bounded(%x: tensor<4xf32>) -> tensor<4xf32> {
  %t = graph.tanh %x : tensor<4xf32>
  // expected-remark @below {{degree 3 became 1}}
  %y = curves.polynomial %t [3.0, 2.0, 0.004, 0.004] {layer = "bend"} : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// No term is small if the input may be large.
// CHECK-LABEL: @unbounded
// CHECK-COUNT-3: graph.mul
func.func @unbounded(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-warning @below {{nothing bounds the input}}
  %y = curves.polynomial %x [3.0, 2.0, 0.004, 0.004] : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
