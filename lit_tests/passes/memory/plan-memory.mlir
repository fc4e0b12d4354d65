// RUN: irc-opt %s --pass-pipeline='plan-memory,check-memory-plan' --verify-each | filecheck %s
// RUN: irc-opt %s --pass-pipeline='plan-memory{share=false},check-memory-plan' | filecheck %s --check-prefix=APART

!a = !quant.uniform<i8:f32, 0.5:-3>

// CHECK-LABEL: @in_place_and_views
// CHECK-SAME: irc.arena_bytes = 256
// CHECK-NEXT: graph.quantize %x {irc.offset = 0
// CHECK-NEXT: graph.reshape %{{.*}} {irc.offset = 0
// CHECK-NEXT: graph.add %{{.*}} {irc.offset = 0
// APART-LABEL: @in_place_and_views
// APART-SAME: irc.arena_bytes = 384
// APART-NEXT: graph.quantize %x {irc.offset = 256
// APART-NEXT: graph.reshape %{{.*}} {irc.offset = 256
// APART-NEXT: graph.add %{{.*}} {irc.offset = 320
func.func @in_place_and_views(%x: tensor<64xf32>) -> tensor<8x8x!a> {
  %0 = graph.quantize %x : tensor<64x!a>
  %1 = graph.reshape %0 : tensor<8x8x!a>
  %2 = graph.add %1, %1 : tensor<8x8x!a>
  return %2 : tensor<8x8x!a>
}

// CHECK-LABEL: @wider_result
// CHECK-SAME: irc.arena_bytes = 320
func.func @wider_result(%x: tensor<64x!a>) -> tensor<64xf32> {
  %0 = graph.dequantize %x : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: @operand_lives_on_in_a_view
// CHECK-SAME: irc.arena_bytes = 128
func.func @operand_lives_on_in_a_view(%x: tensor<64xi8>) -> (tensor<8x8xi8>, tensor<64xi8>) {
  %0 = graph.reshape %x : tensor<8x8xi8>
  %1 = graph.clamp %x {clamp = [0, 6]} : tensor<64xi8>
  return %0, %1 : tensor<8x8xi8>, tensor<64xi8>
}

// CHECK-LABEL: @a_table_is_read_out_of_order
// CHECK-SAME: irc.arena_bytes = 512
func.func @a_table_is_read_out_of_order(%x: tensor<256xi8>) -> tensor<256xi8> {
  %0 = graph.table %x, %x : tensor<256xi8>
  return %0 : tensor<256xi8>
}

// CHECK-LABEL: @scratch_and_an_unused_input
// CHECK-SAME: irc.arena_bytes = 208
// CHECK-NEXT: graph.constant dense<1.0> :
// CHECK-NEXT: graph.reshape %w :
// CHECK-NEXT: irc.scratch_bytes = 128 : i64, irc.scratch_offset =
func.func @scratch_and_an_unused_input(%x: tensor<16xf32>, %unused: tensor<128xi8>) -> tensor<4xf32> {
  %w = graph.constant dense<1.0> : tensor<64xf32>
  %0 = graph.reshape %w : tensor<4x16xf32>
  %1 = graph.dense %x, %0 {irc.scratch_bytes = 128} : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @returned_constant_and_input
// CHECK-SAME: irc.arena_bytes = 32
// CHECK-NEXT: graph.constant dense<1> {irc.offset =
func.func @returned_constant_and_input(%x: tensor<3xi8>) -> (tensor<3xi8>, tensor<3xi8>) {
  %0 = graph.constant dense<1> : tensor<3xi8>
  return %0, %x : tensor<3xi8>, tensor<3xi8>
}

// CHECK-LABEL: @alignment_would_cost_much
// CHECK-SAME: irc.arena_bytes = 32
func.func @alignment_would_cost_much(%a: tensor<3xi8>, %b: tensor<3xi8>, %c: tensor<i64>, %d: tensor<3xi8>, %e: tensor<3xi8>) {
  return
}

// RUN: irc-opt %s --pass-pipeline='plan-memory{share=false},plan-memory{keep}' | filecheck %s --check-prefix=APART
// RUN: irc-opt %s --pass-pipeline='plan-memory{keep}' | filecheck %s

// A result that nothing reads is still written, so it has a place.
// CHECK-LABEL: @several_results
// CHECK-SAME: irc.arena_bytes = 96
// CHECK-NEXT: graph.top_k %x {count = 4, irc.offset = [{{[0-9]+}} : i64, {{[0-9]+}} : i64]}
func.func @several_results(%x: tensor<16xf32>) -> tensor<4xi32> {
  %v, %i = graph.top_k %x {count = 4} : tensor<4xf32>, tensor<4xi32>
  return %i : tensor<4xi32>
}
