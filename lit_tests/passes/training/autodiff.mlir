// RUN: irc-opt %s --pass-pipeline='autodiff{update=bias:1}' --verify-each | filecheck %s --check-prefix=LAST
// RUN: irc-opt %s --pass-pipeline='autodiff{update="bias:2,weights:head@0.5" rounding=nearest}' --verify-each | filecheck %s --check-prefix=DEEP
// RUN: irc-opt %s --pass-pipeline='train{update=weights:-2 gradients=true}' --verify-each | filecheck %s --check-prefix=GRADIENTS
// RUN: irc-opt %s --pass-pipeline='fingerprint-model' | filecheck %s --check-prefix=HASH

!a = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32:0, {0.25,0.125}>
!p = !quant.uniform<i8:f32, 0.00390625:-128>

func.func @main(%x: tensor<1x2x!a>) -> tensor<1x2x!p> {
  %w0 = graph.constant dense<[[1, 2], [3, 4]]> : tensor<2x2x!w>
  %b0 = graph.constant dense<[1, 2]> : tensor<2xi32>
  %h = graph.dense %x, %w0, %b0 {clamp = [-3, 127], layer = "body"} : tensor<1x2x!a>
  %w1 = graph.constant dense<[[5, 6], [7, 8]]> : tensor<2x2x!w>
  %b1 = graph.constant dense<[3, 4]> : tensor<2xi32>
  %y = graph.dense %h, %w1, %b1 {layer = "head"} : tensor<1x2x!a>
  %p = graph.softmax %y : tensor<1x2x!p>
  func.return %p : tensor<1x2x!p>
}

// Nothing flows back past the bias, and the loss reads the logits.
// LAST: func.func @train_step({{.*}}: tensor<1x2xf32> {irc.name = "label"}) -> (tensor<f32> {irc.name = "loss"})
// LAST: graph.state dense<{{.*}}> {key = "head.bias"
// LAST-NOT: graph.softmax
// LAST: graph.log_softmax
// LAST: graph.within_clamp {{.*}}layer = "head"
// LAST-NOT: _gradient
// LAST-NOT: graph.within_clamp
// LAST: graph.descend
// LAST-NOT: graph.descend
// LAST: graph.check {{.*}}skipped_step
// LAST: func.func @main
// LAST: graph.state dense<{{.*}}> {key = "head.bias"
// LAST: graph.softmax

// The frozen half stays a constant. The input's gradient comes before the update of the weights it reads.
// DEEP: %[[LEARNT:.*]] = graph.state dense<{{\[\[}}5], [7]]> {key = "head.weight"
// DEEP: %[[FROZEN:.*]] = graph.constant dense<{{\[\[}}6], [8]]>
// DEEP: graph.concat %[[LEARNT]], %[[FROZEN]]
// DEEP: graph.input_gradient
// DEEP: graph.weight_gradient {{.*}}zero_point = -3{{.*}} : tensor<2x1x1x1xf32>
// DEEP: graph.descend %[[LEARNT]], {{.*}}nearest
// DEEP: graph.within_clamp {{.*}}layer = "body"
// DEEP-NOT: _gradient
// DEEP: func.func @main

// GRADIENTS: func.func @train_step{{.*}}tensor<2x2xf32> {irc.name = "body.weight"}
// GRADIENTS-NOT: graph.descend
// GRADIENTS-NOT: learning_rate

// HASH: irc.fingerprint = "{{[0-9a-f]+}}"
// HASH-NOT: train_step
