// RUN: irc-opt %s --pass-pipeline='expand-ufuncs' --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @half
// CHECK-NEXT: %[[SIN:.*]] = graph.sin %x : tensor<4xf32>
// CHECK-NEXT: graph.round_to_half %[[SIN]] : tensor<4xf32>
func.func @half(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = graph.ufunc %x {function = "sin", half = true} : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @full_precision
// CHECK-NEXT: %[[ONE:.*]] = graph.constant dense<1.0> : tensor<f64>
// CHECK-NEXT: %[[Y:.*]] = graph.div %[[ONE]], %x : tensor<4xf64>
// CHECK-NEXT: %z = graph.sin %[[Y]] : tensor<4xf64>
func.func @full_precision(%x: tensor<4xf64>) -> tensor<4xf64> {
  %y = graph.ufunc %x {function = "reciprocal"} : tensor<4xf64>
  %z = graph.sin %y : tensor<4xf64>
  return %z : tensor<4xf64>
}

// -----

func.func @only_in_tables(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{np.gcd compiles only as a table}}
  %y = graph.ufunc %x, %x {function = "gcd"} : tensor<4xi32>
  return %y : tensor<4xi32>
}

// -----

func.func @no_ufunc(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{NumPy has no elementwise ufunc 'sort'}}
  %y = graph.ufunc %x {function = "sort"} : tensor<4xi32>
  return %y : tensor<4xi32>
}
