// RUN: irc-opt %s --emit 'fhe{encrypted=x}' | filecheck %s
// RUN: irc-opt %s --emit 'fhe{encrypted=1}' | filecheck %s --check-prefix=OTHER
// RUN: not irc-opt %s --emit fhe 2>&1 | filecheck %s --check-prefix=BOTH
// RUN: not irc-opt %s --emit 'fhe{encrypted=z}' 2>&1 | filecheck %s --check-prefix=UNKNOWN
// RUN: not irc-opt %s -p 'compile{target=c}' --emit fhe 2>&1 | filecheck %s --check-prefix=LOWERED

// CHECK: input 'w\n*/': clear, -1..1
// CHECK: "FHELinalg.matmul_eint_int"(%arg0, %arg1) : (tensor<1x2x!FHE.esint<4>>, tensor<2x1xi2>)
// OTHER: "FHELinalg.matmul_int_eint"(%arg0, %arg1) : (tensor<1x2xi3>, tensor<2x1x!FHE.esint<4>>)
// BOTH: error: graph.matmul: one factor must be a constant, or an input that is left clear
// UNKNOWN: there is no input 'z' to encrypt
// LOWERED: takes a graph, and this is already lowered to loops
func.func @main(
    %x: tensor<1x2xi8> {irc.assumed = [0, 3], irc.name = "x"},
    %w: tensor<2x1xi8> {irc.assumed = [-1, 1], irc.name = "w\n*/"}) -> tensor<1x1xi8> {
  %y = graph.matmul %x, %w : tensor<1x1xi8>
  return %y : tensor<1x1xi8>
}
