// RUN: irc-opt %s --allow-unregistered-dialect | filecheck %s
// RUN: not irc-opt %s 2>&1 | filecheck %s --check-prefix=REFUSED

// CHECK: "elsewhere.op"() {size = 3 : i32}
// REFUSED: error: {{.*}}elsewhere.op
"elsewhere.op"() {size = 3 : i32} : () -> ()
