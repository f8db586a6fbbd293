// RUN: ms-opt %s --ms-fuse --split-input-file | FileCheck %s

// CHECK-LABEL: private @chain_kernel0(
// CHECK-NEXT: "ms.mul"
// CHECK-NEXT: "ms.exp"
// CHECK-NEXT: "ms.add"
// CHECK-LABEL: func.func @chain(
// CHECK-NEXT: call @chain_kernel0(%arg0, %arg1)
// CHECK-NEXT: return
func.func @chain(%x: tensor<64xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {
  %a = "ms.mul"(%x, %y) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
  %b = "ms.exp"(%a) : (tensor<64xf32>) -> tensor<64xf32>
  %c = "ms.add"(%b, %x) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
  return %c : tensor<64xf32>
}

// -----

// A weight is packed once, and the bias and activation are the matmul's epilogue.
// CHECK: "ms.matmul"
// CHECK-NOT: return
// CHECK: "ms.relu"
// CHECK-LABEL: func.func @dense(
// CHECK-NEXT: call @dense_kernel0(%arg1) {buffers = {{..}}"prepared", 0]], setup = true}
// CHECK-NEXT: call @dense_kernel1(
// CHECK-NEXT: return
func.func @dense(%x: tensor<8x32xf32>, %w: tensor<32x64xf32> {ms.parameter = "w"}, %b: tensor<64xf32>) -> tensor<8x64xf32> {
  %product = "ms.matmul"(%x, %w) {batch = 0, depth = 1} : (tensor<8x32xf32>, tensor<32x64xf32>) -> tensor<8x64xf32>
  %bias = "ms.broadcast"(%b) {axes = array<i64: 1>} : (tensor<64xf32>) -> tensor<8x64xf32>
  %sum = "ms.add"(%product, %bias) : (tensor<8x64xf32>, tensor<8x64xf32>) -> tensor<8x64xf32>
  %y = "ms.relu"(%sum) : (tensor<8x64xf32>) -> tensor<8x64xf32>
  return %y : tensor<8x64xf32>
}

// -----

// The windows are a view within the matmul's kernel, and are never stored.
// CHECK-NOT: "ms.conv"
// CHECK: "ms.windows"
// CHECK-NOT: return
// CHECK: "ms.matmul"
// CHECK-LABEL: func.func @convolution(
func.func @convolution(%x: tensor<2x9x8xf32>, %w: tensor<3x8x16xf32>) -> tensor<2x9x16xf32> {
  %y = "ms.conv"(%x, %w) {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 1>, high = array<i64: 1>, groups = 1} : (tensor<2x9x8xf32>, tensor<3x8x16xf32>) -> tensor<2x9x16xf32>
  return %y : tensor<2x9x16xf32>
}

// -----

// Two reductions of one tensor share a pass over it.
// CHECK-LABEL: func.func @siblings(
// CHECK-NEXT: %0:2 = call @siblings_kernel0(%arg0)
// CHECK-NEXT: return
func.func @siblings(%x: tensor<32x64xf32>) -> (tensor<32xf32>, tensor<32xf32>) {
  %sum = "ms.reduce"(%x) {kind = "sum", axes = array<i64: 1>} : (tensor<32x64xf32>) -> tensor<32xf32>
  %square = "ms.mul"(%x, %x) : (tensor<32x64xf32>, tensor<32x64xf32>) -> tensor<32x64xf32>
  %squares = "ms.reduce"(%square) {kind = "sum", axes = array<i64: 1>} : (tensor<32x64xf32>) -> tensor<32xf32>
  return %sum, %squares : tensor<32xf32>, tensor<32xf32>
}

// -----

// CHECK-LABEL: func.func @equal_kernels(
// CHECK-NEXT: call @equal_kernels_kernel0(%arg0)
// CHECK-NEXT: call @equal_kernels_kernel0(%arg1)
func.func @equal_kernels(%x: tensor<64xf32>, %y: tensor<64xf32>) -> (tensor<64xf32>, tensor<64xf32>) {
  %a = "ms.tanh"(%x) : (tensor<64xf32>) -> tensor<64xf32>
  %b = "ms.tanh"(%y) : (tensor<64xf32>) -> tensor<64xf32>
  return %a, %b : tensor<64xf32>, tensor<64xf32>
}

// -----

// CHECK-LABEL: func.func @in_place(
// CHECK-NEXT: call @in_place_kernel0(%arg0, %arg1) {buffers = {{..}}"argument", 0]]}
func.func @in_place(%w: tensor<64xf32> {ms.parameter = "w"}, %step: tensor<64xf32>) -> (tensor<64xf32> {ms.updates = 0}) {
  %new = "ms.sub"(%w, %step) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
  return %new : tensor<64xf32>
}

// -----

// Written in place, this would overwrite elements that it has yet to read.
// CHECK-LABEL: func.func @overlapping(
// CHECK-NEXT: call @overlapping_kernel0(%arg0) {buffers = {{..}}"arena", 0]]}
func.func @overlapping(%w: tensor<8x8xf32> {ms.parameter = "w"}) -> (tensor<8x8xf32> {ms.updates = 0}) {
  %new = "ms.transpose"(%w) {permutation = array<i64: 1, 0>} : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %new : tensor<8x8xf32>
}
