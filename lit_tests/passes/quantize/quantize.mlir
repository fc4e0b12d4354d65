// RUN: python -c "import numpy; numpy.save(r'%t.npy', [[-1.0, 2.0], [0.5, 3.0]])"
// RUN: irc-opt %s --pass-pipeline='quantize{data="%t.npy" n-bits=4}' --verify-each | filecheck %s
// RUN: irc-opt %s --pass-pipeline='keep-float' | irc-opt - --pass-pipeline='measure-loss{data="%t.npy"}' | filecheck %s --check-prefix=EXACT

// CHECK: graph.quantize %x {{.*}}!quant.uniform<i4:f32
// CHECK: graph.dense {{.*}}irc.snr = {{.*}}layer = "fc"} : tensor<1x1x!quant.uniform<i4:f32
// An op on integers stays as it is.
// CHECK: graph.neg {{.*}} : tensor<1x1xi32>
// CHECK-NOT: float_reference

// EXACT: graph.dense {{.*}}irc.snr = 1.5{{0*}}e+02
// EXACT-NOT: float_reference
func.func @main(%x: tensor<1x2xf32>) -> (tensor<1x1xf32>, tensor<1x1xi32>) {
  %w = graph.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %y = graph.dense %x, %w {layer = "fc"} : tensor<1x1xf32>
  %i = graph.top_indices %x : tensor<1x1xi32>
  %n = graph.neg %i : tensor<1x1xi32>
  return %y, %n : tensor<1x1xf32>, tensor<1x1xi32>
}
