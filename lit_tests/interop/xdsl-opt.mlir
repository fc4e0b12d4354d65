// RUN: xdsl-opt %s -p 'irc-fold-constants{max-growth=0x10},canonicalize,cse,dce' | filecheck %s

// Our pass folds the constant. xdsl's merge the twins and drop the dead op, but keep the write.
// CHECK-LABEL: @mixed
// CHECK-NEXT:   %[[SUM:.*]] = graph.state
// CHECK-NEXT:   graph.constant dense<-2.0>
// CHECK-NEXT:   %[[A:.*]] = graph.add
// CHECK-NEXT:   %[[PRODUCT:.*]] = graph.mul %[[A]], %[[A]]
// CHECK-NEXT:   graph.assign %[[SUM]], %[[PRODUCT]]
// CHECK-NEXT:   func.return
func.func @mixed(%x: tensor<2xf32>) -> tensor<2xf32> {
  %sum = graph.state dense<0.0> {key = "sum"} : tensor<2xf32>
  %two = graph.constant dense<2.0> : tensor<2xf32>
  %minus = graph.neg %two : tensor<2xf32>
  %a = graph.add %x, %minus : tensor<2xf32>
  %b = graph.add %x, %minus : tensor<2xf32>
  %dead = graph.neg %a : tensor<2xf32>
  %product = graph.mul %a, %b : tensor<2xf32>
  %unused = graph.assign %sum, %product : tensor<2xf32>
  func.return %sum : tensor<2xf32>
}

// %b overwrites %a, so %c must be computed again.
// CHECK-LABEL: @planned
// CHECK-NEXT:   %a = graph.neg %x
// CHECK-NEXT:   %b = graph.abs %a
// CHECK-NEXT:   %d = graph.mul %b, %b
// CHECK-NEXT:   %c = graph.neg %x
func.func @planned(%x: tensor<4xf32> {irc.offset = 0}) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = graph.neg %x {irc.offset = 16} : tensor<4xf32>
  %b = graph.abs %a {irc.offset = 16} : tensor<4xf32>
  %d = graph.mul %b, %b {irc.offset = 32} : tensor<4xf32>
  %c = graph.neg %x {irc.offset = 16} : tensor<4xf32>
  func.return %c, %d : tensor<4xf32>, tensor<4xf32>
}
