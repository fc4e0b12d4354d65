// RUN: irc-opt %s --pass-pipeline='copy-old-state' --verify-each | filecheck %s

// The old contents of "a" are an output and become "b". Nothing replaces "c", so it needs no copy.
// CHECK:      %[[A:.*]] = graph.state {{.*}}"a"
// CHECK-NEXT: %[[OUT:.*]] = graph.broadcast %[[A]]
// CHECK-NEXT: %[[OLD:.*]] = graph.broadcast %[[A]]
// CHECK-NEXT: %[[B:.*]] = graph.state {{.*}}"b"
// CHECK-NEXT: %[[C:.*]] = graph.state {{.*}}"c"
// CHECK-NEXT: graph.assign %[[A]], %x
// CHECK-NEXT: graph.assign %[[B]], %[[OLD]]
// CHECK-NEXT: return %[[OUT]], %[[C]]
func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %a = graph.state dense<1.0> {key = "a"} : tensor<2xf32>
  %b = graph.state dense<2.0> {key = "b"} : tensor<2xf32>
  %c = graph.state dense<3.0> {key = "c"} : tensor<2xf32>
  %0 = graph.assign %a, %x : tensor<2xf32>
  %1 = graph.assign %b, %a : tensor<2xf32>
  func.return %a, %c : tensor<2xf32>, tensor<2xf32>
}
