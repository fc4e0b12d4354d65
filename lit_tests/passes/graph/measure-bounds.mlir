// RUN: %python -c "import numpy, sys; numpy.savez(sys.argv[1], x=[[1, 5], [-3, 2]], y=[4.0, -1.0])" %t.npz
// RUN: irc-opt %s --pass-pipeline='measure-bounds{inputset="%t.npz"}' | irc-opt - | filecheck %s
// RUN: not irc-opt %s --pass-pipeline='measure-bounds' 2>&1 | filecheck %s --check-prefix=MISSING
// RUN: not irc-opt %s --pass-pipeline='measure-bounds{inputset="%s"}' 2>&1 | filecheck %s --check-prefix=BAD

// MISSING: needs the option inputset
// BAD: this is not a whole .npy or .npz file

// Nothing is assumed of a float.
// CHECK: irc.measured = [-3 : i64, 5 : i64], irc.assumed = [-3 : i64, 5 : i64]}
// CHECK-SAME: {irc.name = "y", irc.measured = [-1.0{{[^ ]*}} : f64, 4.0{{[^ ]*}} : f64]})
// CHECK-NEXT: graph.mul %x, %x {irc.measured = [1 : i64, 25 : i64]}
// CHECK-NEXT: graph.sqrt %y {irc.measured = [{{.*}}, unit]}
func.func @main(%x: tensor<2xi64> {irc.name = "x"}, %y: tensor<f64> {irc.name = "y"}) -> (tensor<2xi64>, tensor<f64>) {
  %square = graph.mul %x, %x : tensor<2xi64>
  %root = graph.sqrt %y : tensor<f64>
  return %square, %root : tensor<2xi64>, tensor<f64>
}
