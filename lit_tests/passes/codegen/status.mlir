// RUN: irc-opt %s --pass-pipeline='select-kernels{target=c},plan-memory,lower-to-loops' | irc-opt | filecheck %s

// The status word comes first in the arena, and each check has a name.
// CHECK: loop.port {role = input, label = "input0", offset = 16, tensor = tensor<4xi32>, bounds = [0, 20]}
// CHECK: loop.watch {fault = bad_input, subject = "input 'input0' must lie within 0..20"}
// CHECK-NEXT: loop.watch {fault = bad_index, subject = "layer 'words'"}
func.func @main(%x: tensor<4xi32> {irc.assumed = [0, 20]}) -> tensor<4xi32> {
  %low = graph.constant dense<0> : tensor<i32>
  %high = graph.constant dense<9> : tensor<i32>
  %ok = graph.check %x, %low, %high {fault = bad_index, layer = "words"} : tensor<i1>
  return %x : tensor<4xi32>
}
