// RUN: python -c "import numpy; numpy.save(r'%t.npy', [[-1.0, 2.0], [0.5, 3.0]])"
// RUN: irc-opt %s --pass-pipeline='calibrate{data="%t.npy" method=minmax}' | filecheck %s

// CHECK: @main(%x: tensor<1x2xf32> {irc.range = [-1.0{{.*}}, 3.0{{.*}}]})
// CHECK-NEXT: graph.neg %x {irc.range = [-3.0{{.*}}, 1.0{{.*}}]}
// Integers have no range.
// CHECK-NEXT: graph.top_indices %y : tensor<1x1xi32>
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xi32> {
  %y = graph.neg %x : tensor<1x2xf32>
  %i = graph.top_indices %y : tensor<1x1xi32>
  return %i : tensor<1x1xi32>
}
