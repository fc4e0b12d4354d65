// RUN: rm -f %t
// RUN: not irc-opt %s -p 'xdsl.canonicalize,plan-memory' --pass-pipeline-crash-reproducer=%t 2>&1 | filecheck %s --check-prefix=ERROR
// RUN: filecheck %s --input-file %t
// RUN: not irc-opt %t --run-reproducer 2>&1 | filecheck %s --check-prefix=ERROR
// RUN: not irc-opt %s --run-reproducer 2>&1 | filecheck %s --check-prefix=PLAIN
// RUN: not irc-opt %t --run-reproducer --cse 2>&1 | filecheck %s --check-prefix=BOTH
// RUN: sed s/xdsl.canonicalize/mlir-opt/ %t | not irc-opt --run-reproducer 2>&1 | filecheck %s --check-prefix=PROGRAM

func.func @main() -> i32 {
  %one = arith.constant 1 : i32
  %two = arith.addi %one, %one : i32
  func.return %two : i32
}

// ERROR: error: arith.constant: memory can only be planned for graph ops

// CHECK: "arith.addi"
// CHECK: external_resources: {
// CHECK-NEXT: mlir_reproducer: {
// CHECK-NEXT: pipeline: "builtin.module(xdsl.canonicalize,func.func(plan-memory))",

// PLAIN: error: this is no reproducer
// BOTH: error: --run-reproducer takes the pipeline from the input
// PROGRAM: error: xdsl.mlir-opt starts a program
