// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @count(%i: tensor<4xi64>, %d: tensor<4x8xf32>) {
  // expected-error @below {{'ms.rows' op gives 4 rows of float32[100, 8], not 5 rows of float32[100, 8]}}
  %0 = "ms.rows"(%i, %d) {height = 100} : (tensor<4xi64>, tensor<4x8xf32>) -> !ms.row_tensor<5, tensor<100x8xf32>>
  return
}

// -----

func.func @dense(%x: tensor<100x8xf32>) {
  // expected-error @below {{'ms.merged_values' op needs a type like !ms.row_tensor}}
  %0 = "ms.merged_values"(%x) : (tensor<100x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @rows(%x: !ms.row_tensor<4, tensor<100x8xf32>>) {
  // expected-error @below {{'ms.neg' op needs tensors of static shape, got !ms.row_tensor}}
  %0 = "ms.neg"(%x) : (!ms.row_tensor<4, tensor<100x8xf32>>) -> tensor<100x8xf32>
  return
}
