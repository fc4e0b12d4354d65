// RUN: irc-opt %s --pass-pipeline='builtin.module(func.func(schedule{beam=4}),plan-memory)' -o %t \
// RUN:   --dump-pass-pipeline --print-ir-before=schedule --print-ir-after-all --verify-each --timing \
// RUN:   2>&1 | filecheck %s

// CHECK: builtin.module(func.func(schedule{beam=4},plan-memory))
// CHECK-NEXT: IR Dump Before schedule{beam=4}
// CHECK: graph.reshape
// CHECK: IR Dump After schedule{beam=4}
// CHECK-NOT: IR Dump Before
// CHECK: IR Dump After plan-memory
// CHECK: Execution time report
// CHECK: 1 (parse)
// CHECK: 1 schedule
// CHECK-NEXT: 1 plan-memory
// CHECK: 100.0% Total
func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %y = graph.reshape %x : tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}
