// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @no_variable(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @below {{'ms.grad' op needs outputs, their cotangents and a variable}}
  %0 = "ms.grad"(%a, %b) {outputs = 1} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @cotangent(%a: tensor<4xf32>, %b: tensor<5xf32>, %c: tensor<4xf32>) {
  // expected-error @below {{'ms.grad' op needs cotangents of float32[4], got float32[5]}}
  %0 = "ms.grad"(%a, %b, %c) {outputs = 1} : (tensor<4xf32>, tensor<5xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @buffer_count(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.launch' op needs one buffer for each result}}
  %0:2 = "ms.launch"(%a) {kernel = @kernel, buffers = [["arena", 0]]} : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  return
}

// -----

func.func @buffer_form(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.launch' op needs an array of 2, got 1}}
  %0 = "ms.launch"(%a) {kernel = @kernel, buffers = [["arena"]]} : (tensor<4xf32>) -> tensor<4xf32>
  return
}
