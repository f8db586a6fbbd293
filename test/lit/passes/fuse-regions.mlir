// RUN: ms-opt %s --ms-fuse --split-input-file | FileCheck %s

// A branch writes a parameter in its own buffer, and one that leaves it alone does nothing.
// CHECK-LABEL: func.func @branch(
// CHECK: scf.if
// CHECK-NEXT: call @branch_kernel0(%arg1, %arg2, %arg3) {buffers = {{..}}"argument", 1]], in_place = true}
// CHECK-NEXT: scf.yield
// CHECK-NEXT: else
// CHECK-NEXT: scf.yield %arg1
// CHECK-NOT: ms.copy
func.func @branch(%c: tensor<i1>, %t: tensor<99x8xf32> {ms.parameter = "t"}, %i: tensor<i64>, %row: tensor<8xf32>) -> (tensor<99x8xf32> {ms.updates = 1}) {
  %bit = tensor.extract %c[] : tensor<i1>
  %new = scf.if %bit -> tensor<99x8xf32> {
    %set = "ms.scatter"(%t, %i, %row) {kind = "set"} : (tensor<99x8xf32>, tensor<i64>, tensor<8xf32>) -> tensor<99x8xf32>
    scf.yield %set : tensor<99x8xf32>
  } else {
    scf.yield %t : tensor<99x8xf32>
  }
  return %new : tensor<99x8xf32>
}

// -----

// An argument that is not updated is copied before a scatter.
// CHECK-LABEL: func.func @borrowed(
// CHECK-NEXT: "ms.copy"(%arg0) {buffers = {{..}}"result", 0]]}
// CHECK-NEXT: call @borrowed_kernel0({{.*}}"result", 0]], in_place = true}
func.func @borrowed(%t: tensor<99x8xf32>, %i: tensor<i64>, %row: tensor<8xf32>) -> tensor<99x8xf32> {
  %set = "ms.scatter"(%t, %i, %row) {kind = "set"} : (tensor<99x8xf32>, tensor<i64>, tensor<8xf32>) -> tensor<99x8xf32>
  return %set : tensor<99x8xf32>
}

// -----

// A weight is packed in setup, and not in the loop.
// CHECK-LABEL: func.func @loop(
// CHECK-NEXT: call @loop_kernel0(%arg2) {buffers = {{..}}"prepared", 0]], setup = true}
// CHECK: scf.while
// CHECK-NOT: @loop_kernel0
// CHECK: return
func.func @loop(%c: tensor<i1>, %x: tensor<8x64xf32>, %w: tensor<64x64xf32> {ms.parameter = "w"}, %limit: tensor<f32>) -> tensor<8x64xf32> {
  %last:2 = scf.while (%go = %c, %h = %x) : (tensor<i1>, tensor<8x64xf32>) -> (tensor<i1>, tensor<8x64xf32>) {
    %bit = tensor.extract %go[] : tensor<i1>
    scf.condition(%bit) %go, %h : tensor<i1>, tensor<8x64xf32>
  } do {
  ^bb0(%go: tensor<i1>, %h: tensor<8x64xf32>):
    %next = "ms.matmul"(%h, %w) {batch = 0, depth = 1} : (tensor<8x64xf32>, tensor<64x64xf32>) -> tensor<8x64xf32>
    %sum = "ms.reduce"(%next) {kind = "sum", axes = array<i64: 0, 1>} : (tensor<8x64xf32>) -> tensor<f32>
    %more = "ms.compare"(%sum, %limit) {predicate = "lt"} : (tensor<f32>, tensor<f32>) -> tensor<i1>
    scf.yield %more, %next : tensor<i1>, tensor<8x64xf32>
  }
  return %last#1 : tensor<8x64xf32>
}
