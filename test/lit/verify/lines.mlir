// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @count(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.arg_sort' op needs a count from 0 to 4, got 5}}
  %0 = "ms.arg_sort"(%a) {axis = 0, descending = false, count = 5} : (tensor<4xf32>) -> tensor<5xi64>
  return
}

// -----

func.func @axis(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.cumulative' op needs increasing axes below the rank 1, got [1]}}
  %0 = "ms.cumulative"(%a) {axis = 1, reverse = false, kind = "sum"} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @shapes(%a: tensor<4xf32>, %b: tensor<5xf32>) {
  // expected-error @below {{'ms.recurrence' op needs operands of one shape}}
  %0 = "ms.recurrence"(%a, %b) {axis = 0, reverse = false} : (tensor<4xf32>, tensor<5xf32>) -> tensor<4xf32>
  return
}
