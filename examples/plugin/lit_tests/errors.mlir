// RUN: curves-opt %s --lower-curves=max-degree=1 --split-input-file --verify-diagnostics

func.func @constant(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs at least two coefficients}}
  %y = curves.polynomial %x [1.0] : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

func.func @square(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{layer 'square': curves.polynomial: degree 2 is above the limit of 1}}
  %y = curves.polynomial %x [0.0, 0.0, 1.0] {layer = "square"} : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
