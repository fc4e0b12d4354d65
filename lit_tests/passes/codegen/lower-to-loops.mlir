// RUN: irc-opt %s --pass-pipeline='select-kernels{target=c},plan-memory,lower-to-loops' | irc-opt | filecheck %s
// RUN: irc-opt %s --pass-pipeline='compile{target=c}' --emit c | filecheck %s --check-prefix=C
// RUN: irc-opt %s --pass-pipeline='compile{features=none}' --emit llvm | filecheck %s --check-prefix=LLVM
// RUN: not irc-opt %s --pass-pipeline=lower-to-loops 2>&1 | filecheck %s --check-prefix=UNSELECTED
// RUN: not irc-opt %s --pass-pipeline=select-kernels,lower-to-loops 2>&1 | filecheck %s --check-prefix=UNPLANNED
// RUN: not irc-opt %s --emit c 2>&1 | filecheck %s --check-prefix=UNLOWERED

// Equal kernels share one function, and a view makes no code.
// CHECK:      loop.port {role = input, label = "x", offset = 0
// CHECK:      loop.func @elementwise_0(
// CHECK:        loop.for
// CHECK:          loop.mul
// CHECK-NOT:  loop.func @elementwise_1
// CHECK:      loop.func @run(
// CHECK:        loop.call @elementwise_0 {{.*}}layer = "square"
// CHECK-NEXT:   loop.call @elementwise_0 {{.*}}layer = "again"
// CHECK-NEXT: }
// CHECK:      loop.model {target = "c", arena_bytes = 64}

// C: #define MODEL_ARENA_BYTES 64
// C: void model_run(void *arena) {
// C:   /* square: mul float32[16] -> float32[16] */

// LLVM: fmul <8 x float>
// LLVM: define void @model_run(ptr

// UNSELECTED: run select-kernels first
// UNPLANNED: plan-memory sets it
// UNLOWERED: the module is not lowered to loops
func.func @main(%x: tensor<16xf32> {irc.name = "x"}) -> tensor<4x4xf32> {
  %0 = graph.mul %x, %x {layer = "square"} : tensor<16xf32>
  %1 = graph.mul %0, %0 {layer = "again"} : tensor<16xf32>
  %2 = graph.reshape %1 : tensor<4x4xf32>
  func.return %2 : tensor<4x4xf32>
}
