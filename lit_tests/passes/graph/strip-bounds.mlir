// RUN: irc-opt %s --pass-pipeline='strip-bounds' --verify-each | filecheck %s

// CHECK-LABEL: @main(%x: tensor<4xi8> {irc.assumed = [0 : i64, 9 : i64]})
// CHECK-NEXT: %y = graph.neg %x {layer = "kept"} : tensor<4xi8>
func.func @main(%x: tensor<4xi8> {irc.assumed = [0, 9], irc.measured = [0, 9]}) -> tensor<4xi8> {
  %y = graph.neg %x {irc.measured = [-9, 0], irc.proved = [-9, 0], layer = "kept"} : tensor<4xi8>
  return %y : tensor<4xi8>
}
