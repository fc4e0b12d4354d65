// RUN: irc-opt %s --pass-pipeline='drop-checks,dce' | filecheck %s

// CHECK-LABEL: @clamped
// CHECK-NEXT: graph.clamp
// CHECK-NEXT: return
func.func @clamped(%x: tensor<4xi32>) -> tensor<4xi32> {
  %i = graph.clamp %x {clamp = [0, 9]} : tensor<4xi32>
  %low = graph.constant dense<0> : tensor<i32>
  %high = graph.constant dense<9> : tensor<i32>
  %ok = graph.check %i, %low, %high {fault = bad_index} : tensor<i1>
  return %i : tensor<4xi32>
}

// One column may reach 9, and the other only 8. A check stays though nothing uses it.
// CHECK-LABEL: @one_too_many
// CHECK: graph.check %x, %low, %high {fault = bad_index}
func.func @one_too_many(%x: tensor<4x2xi32> {irc.assumed = [0, 9]}) -> tensor<4x2xi32> {
  %low = graph.constant dense<0> : tensor<i32>
  %high = graph.constant dense<[9, 8]> : tensor<2xi32>
  %ok = graph.check %x, %low, %high {fault = bad_index} : tensor<i1>
  return %x : tensor<4x2xi32>
}
