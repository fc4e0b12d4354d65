// RUN: irc-opt %s --split-input-file --verify-diagnostics --pass-pipeline='check-capabilities{capabilities=imx500}'

// A graph that obeys: powers of two, a fused ReLU, and a table of four values.
!x = !quant.uniform<i8:f32, 0.25>
func.func @main(%x: tensor<1x2x!x>) -> tensor<1x2x!x> {
  %w = graph.constant dense<[0, 90, -7, 90]> : tensor<2x2x!quant.uniform<i8:f32:0, {0.1, 0.3}>>
  %y = graph.dense %x, %w {clamp = [0, 127], table_bits = 2} : tensor<1x2x!x>
  func.return %y : tensor<1x2x!x>
}

// -----

!x = !quant.uniform<i8:f32, 0.3>
func.func @main(%x: tensor<2x!x>) -> tensor<2x!x> {
  // expected-error @+1 {{the result must be power_of_two in 8 bits}}
  %y = graph.add %x, %x : tensor<2x!x>
  func.return %y : tensor<2x!x>
}

// -----

!x = !quant.uniform<i8:f32, 0.25>
func.func @main(%x: tensor<1x2x!x>) -> tensor<1x1x!x> {
  %w = graph.constant dense<1> : tensor<1x2x!quant.uniform<i4:f32, 0.1>>
  // expected-error @+1 {{the weights must be symmetric in 8 bits or table in 4/2 bits}}
  %y = graph.dense %x, %w : tensor<1x1x!x>
  func.return %y : tensor<1x1x!x>
}

// -----

// Hardtanh fuses only where its minimum is 0.
!x = !quant.uniform<i8:f32, 0.25>
func.func @main(%x: tensor<2x!x>) -> tensor<2x!x> {
  // expected-error @+1 {{does not fuse this clamp}}
  %y = graph.add %x, %x {clamp = [-4, 4]} : tensor<2x!x>
  func.return %y : tensor<2x!x>
}

// -----

!x = !quant.uniform<i8:f32, 0.25>
func.func @main(%x: tensor<1x2x!x>) -> tensor<1x1x!x> {
  %w = graph.constant dense<1> : tensor<1x2x!x>
  // expected-error @+1 {{no quantiser may stand between them}}
  %y = graph.dense %x, %w : tensor<1x1x!x>
  %z = graph.silu %y : tensor<1x1x!x>
  func.return %z : tensor<1x1x!x>
}

// -----

!x = !quant.uniform<i8:f32, 0.25>
func.func @main(%x: tensor<2x!x>) -> tensor<2x!x> {
  // expected-error @+1 {{the target has no such operator}}
  %y = graph.hypot %x, %x : tensor<2x!x>
  func.return %y : tensor<2x!x>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{it computes in floating point}}
  %y = graph.add %x, %x : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
