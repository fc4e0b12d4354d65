// RUN: irc-opt %s --pass-pipeline='cse' --verify-each | filecheck %s

// CHECK-LABEL: @twins
// CHECK-NEXT: %c = graph.constant
// CHECK-NEXT: %a = graph.add %x, %c {layer = "a"}
// CHECK-NEXT: graph.mul %a, %a
func.func @twins(%x: tensor<4xi32>) -> tensor<4xi32> {
  %c = graph.constant dense<3> : tensor<4xi32>
  %d = graph.constant dense<3> : tensor<4xi32>
  %a = graph.add %x, %c {layer = "a"} : tensor<4xi32>
  %b = graph.add %x, %d {layer = "b"} : tensor<4xi32>
  %y = graph.mul %a, %b : tensor<4xi32>
  return %y : tensor<4xi32>
}

// CHECK-LABEL: @other_properties_or_order
// CHECK: graph.concat %a, %b, %c, %d
func.func @other_properties_or_order(%x: tensor<4xi8>) -> tensor<16xi8> {
  %a = graph.clamp %x {clamp = [0, 6]} : tensor<4xi8>
  %b = graph.clamp %x {clamp = [0, 7]} : tensor<4xi8>
  %c = graph.sub %a, %b : tensor<4xi8>
  %d = graph.sub %b, %a : tensor<4xi8>
  %y = graph.concat %a, %b, %c, %d {axis = 0} : tensor<16xi8>
  return %y : tensor<16xi8>
}

// CHECK-LABEL: @other_sign_type_or_mark
// CHECK: return %a, %b, %c, %d
func.func @other_sign_type_or_mark() -> (tensor<f32>, tensor<f32>, tensor<i32>, tensor<f32>) {
  %a = graph.constant dense<0.0> : tensor<f32>
  %b = graph.constant dense<-0.0> : tensor<f32>
  %c = graph.constant dense<0> : tensor<i32>
  %d = graph.constant dense<0.0> {user.mark} : tensor<f32>
  return %a, %b, %c, %d : tensor<f32>, tensor<f32>, tensor<i32>, tensor<f32>
}

// CHECK-LABEL: @several_results
// CHECK-NEXT: %v, %i = graph.top_k
// CHECK-NEXT: %u, %k = graph.top_k
// CHECK-NEXT: return %v, %i, %k
func.func @several_results(%x: tensor<8xi8>) -> (tensor<2xi8>, tensor<2xi32>, tensor<2xi64>) {
  %v, %i = graph.top_k %x {count = 2} : tensor<2xi8>, tensor<2xi32>
  %w, %j = graph.top_k %x {count = 2} : tensor<2xi8>, tensor<2xi32>
  %u, %k = graph.top_k %x {count = 2} : tensor<2xi8>, tensor<2xi64>
  return %v, %j, %k : tensor<2xi8>, tensor<2xi32>, tensor<2xi64>
}
