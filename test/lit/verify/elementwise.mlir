// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @shapes(%a: tensor<4xf32>, %b: tensor<1xf32>) {
  // expected-error @below {{'ms.add' op needs operands of one shape, got float32[4] and float32[1]}}
  %0 = "ms.add"(%a, %b) : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @dtypes(%a: tensor<4xf32>, %b: tensor<4xf16>) {
  // expected-error @below {{'ms.mul' op needs operands of one dtype, got float32[4] and float16[4]}}
  %0 = "ms.mul"(%a, %b) : (tensor<4xf32>, tensor<4xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @arithmetic_on_bool(%a: tensor<4xi1>, %b: tensor<4xi1>) {
  // expected-error @below {{'ms.sub' op does not support bool}}
  %0 = "ms.sub"(%a, %b) : (tensor<4xi1>, tensor<4xi1>) -> tensor<4xi1>
  return
}

// -----

func.func @function_of_integers(%a: tensor<4xi32>) {
  // expected-error @below {{'ms.exp' op does not support int32}}
  %0 = "ms.exp"(%a) : (tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @bits_of_floats(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @below {{'ms.and' op does not support float32}}
  %0 = "ms.and"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @predicate(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @below {{'ms.compare' op knows eq, ne, lt, le, got 'gt'}}
  %0 = "ms.compare"(%a, %b) {predicate = "gt"} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return
}

// -----

func.func @condition_dtype(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) {
  // expected-error @below {{'ms.select' op needs a bool condition, got float32[4]}}
  %0 = "ms.select"(%a, %b, %c) : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @condition_shape(%a: tensor<1xi1>, %b: tensor<4xf32>, %c: tensor<4xf32>) {
  // expected-error @below {{'ms.select' op needs one shape, got bool[1] and float32[4]}}
  %0 = "ms.select"(%a, %b, %c) : (tensor<1xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}
