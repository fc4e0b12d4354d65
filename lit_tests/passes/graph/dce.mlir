// RUN: irc-opt %s --pass-pipeline='dce' --verify-each | filecheck %s

// CHECK-LABEL: @dead_chain(%x: tensor<4xi8>, %unused: tensor<4xi8>)
// CHECK-NEXT: %live = graph.clamp
// CHECK-NEXT: return %live
func.func @dead_chain(%x: tensor<4xi8>, %unused: tensor<4xi8>) -> tensor<4xi8> {
  %c = graph.constant dense<3> : tensor<4xi8>
  %live = graph.clamp %x {clamp = [0, 6]} : tensor<4xi8>
  %a = graph.add %live, %c : tensor<4xi8>
  %b = graph.mul %a, %unused : tensor<4xi8>
  return %live : tensor<4xi8>
}

// CHECK-LABEL: @one_result_keeps_an_op
// CHECK-NEXT: %v, %i = graph.top_k
// CHECK-NEXT: return
func.func @one_result_keeps_an_op(%x: tensor<8xi8>) -> tensor<2xi32> {
  %v, %i = graph.top_k %x {count = 2} : tensor<2xi8>, tensor<2xi32>
  %w, %j = graph.top_k %x {count = 3} : tensor<3xi8>, tensor<3xi32>
  return %i : tensor<2xi32>
}
