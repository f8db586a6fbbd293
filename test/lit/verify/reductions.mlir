// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @kind(%a: tensor<2x3xf32>) {
  // expected-error @below {{'ms.reduce' op knows sum, prod, max, min, got 'mean'}}
  %0 = "ms.reduce"(%a) {kind = "mean", axes = array<i64: 1>} : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @repeated_axis(%a: tensor<2x3xf32>) {
  // expected-error @below {{'ms.reduce' op needs increasing axes below the rank 2, got [1, 1]}}
  %0 = "ms.reduce"(%a) {kind = "sum", axes = array<i64: 1, 1>} : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @variance_of_integers(%a: tensor<2x3xi32>) {
  // expected-error @below {{'ms.variance' op does not support int32}}
  %0 = "ms.variance"(%a) {axes = array<i64: 1>} : (tensor<2x3xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @matmul_axes(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @below {{'ms.matmul' op cannot find 1 batch and 2 contracted axes}}
  %0 = "ms.matmul"(%a, %b) {batch = 1, depth = 2} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @matmul_sizes(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @below {{'ms.matmul' op needs equal batch and contracted sizes, got float32[2, 3] and float32[2, 3]}}
  %0 = "ms.matmul"(%a, %b) {batch = 0, depth = 1} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}
