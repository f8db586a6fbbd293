// RUN: ms-opt %s --split-input-file --verify-diagnostics --ms-search-strategy="devices=8 memory=100000"
// RUN: not ms-opt %s --split-input-file --ms-partition 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: not ms-opt %s --split-input-file --ms-partition=devices=many 2>&1 | FileCheck %s --check-prefix=WORD
// NONE: needs the number of devices
// WORD: cannot read devices=many

func.func @uneven(%x: tensor<30x4xf32>) -> tensor<30x4xf32> {
  // expected-error @+1 {{4 does not divide 30}}
  %0 = "ms.relu"(%x) {ms.strategy = [[4, 1]]} : (tensor<30x4xf32>) -> tensor<30x4xf32>
  return %0 : tensor<30x4xf32>
}

// -----

func.func @along_the_axis(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  // expected-error @+1 {{cannot take the strategy [[1, 8]] on 8 devices}}
  %0 = "ms.cumulative"(%x) {axis = 1, kind = "sum", reverse = false, ms.strategy = [[1, 8]]} : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// -----

func.func @too_large(%x: tensor<512x8xf32>, %w: tensor<8x512xf32>) -> tensor<f32> {
  // expected-error @+1 {{but has 97.7 KiB; its result takes the most, 512.0 KiB in slices of [2, 1]}}
  %0 = "ms.matmul"(%x, %w) {batch = 0, depth = 1, ms.strategy = [[2, 1], [1, 1]]} : (tensor<512x8xf32>, tensor<8x512xf32>) -> tensor<512x512xf32>
  %1 = "ms.reduce"(%0) {axes = array<i64: 0, 1>, kind = "sum"} : (tensor<512x512xf32>) -> tensor<f32>
  return %1 : tensor<f32>
}

// -----

func.func @two_layouts(%w: tensor<8x8xf32> {ms.parameter = "w"}) -> tensor<8x8xf32> {
  %0 = "ms.shard"(%w) {number = 0, slices = array<i64: 8, 1>} : (tensor<8x8xf32>) -> tensor<8x8xf32>
  // expected-warning @+1 {{wants the parameter w in slices of [1, 8]}}
  %1 = "ms.shard"(%w) {number = 1, slices = array<i64: 1, 8>} : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %2 = "ms.add"(%0, %1) : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %2 : tensor<8x8xf32>
}

// -----

func.func @scatter(%x: tensor<6xf32>) -> tensor<1xf32> {
  // expected-error @+1 {{cannot split axis 0 of float32[6] among 4 ranks}}
  %0 = "ms.reduce_scatter"(%x) {axes = array<i64: 0>, axis = 0, kind = "sum", mesh = array<i64: 4>} : (tensor<6xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}
