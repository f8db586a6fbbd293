// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @no_variable(%a: tuple<tensor<4xf32>, tensor<4xf32>>) {
  // expected-error @below {{'ms.grad' op needs outputs, their cotangents and a variable}}
  %0 = "ms.grad"(%a) {outputs = 1} : (tuple<tensor<4xf32>, tensor<4xf32>>) -> tuple<>
  return
}

// -----

func.func @cotangent(%a: tuple<tensor<4xf32>, tensor<5xf32>, tensor<4xf32>>) {
  // expected-error @below {{'ms.grad' op needs cotangents of float32[4], got float32[5]}}
  %0 = "ms.grad"(%a) {outputs = 1} : (tuple<tensor<4xf32>, tensor<5xf32>, tensor<4xf32>>) -> tuple<tensor<4xf32>>
  return
}
