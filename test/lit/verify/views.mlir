// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @reshape_size(%a: tensor<2x3xf32>) {
  // expected-error @below {{'ms.reshape' op cannot give float32[2, 3] the shape [4]}}
  %0 = "ms.reshape"(%a) : (tensor<2x3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @permutation(%a: tensor<2x3xf32>) {
  // expected-error @below {{'ms.transpose' op needs a permutation of the axes of float32[2, 3], got [0, 0]}}
  %0 = "ms.transpose"(%a) {permutation = array<i64: 0, 0>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @broadcast_axis_count(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.broadcast' op needs 1 numbers in axes, got [0, 1]}}
  %0 = "ms.broadcast"(%a) {axes = array<i64: 0, 1>} : (tensor<4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @broadcast_axis_order(%a: tensor<2x3xf32>) {
  // expected-error @below {{'ms.broadcast' op needs increasing axes below the rank 2, got [1, 0]}}
  %0 = "ms.broadcast"(%a) {axes = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @broadcast_size(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.broadcast' op cannot broadcast float32[4] to [2, 3] at axes [1]}}
  %0 = "ms.broadcast"(%a) {axes = array<i64: 1>} : (tensor<4xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @slice_step(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.slice' op needs steps other than 0}}
  %0 = "ms.slice"(%a) {starts = array<i64: 0>, steps = array<i64: 0>} : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @slice_past_the_end(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.slice' op reads from 0 to 4 on an axis of size 4}}
  %0 = "ms.slice"(%a) {starts = array<i64: 0>, steps = array<i64: 2>} : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @slice_before_the_start(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.slice' op reads from 1 to -1 on an axis of size 4}}
  %0 = "ms.slice"(%a) {starts = array<i64: 1>, steps = array<i64: -1>} : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @negative_padding(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.pad' op needs low of at least 0, got [-1]}}
  %0 = "ms.pad"(%a) {low = array<i64: -1>, high = array<i64: 0>, gaps = array<i64: 0>, fill = dense<0.0> : tensor<f32>} : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @fill_dtype(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.pad' op needs a scalar float32 to fill with, got int32[]}}
  %0 = "ms.pad"(%a) {low = array<i64: 1>, high = array<i64: 0>, gaps = array<i64: 0>, fill = dense<0> : tensor<i32>} : (tensor<4xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @concat_of_nothing(%a: tuple<>) {
  // expected-error @below {{'ms.concat' op needs at least one operand}}
  %0 = "ms.concat"(%a) {axis = 0} : (tuple<>) -> tensor<4xf32>
  return
}

// -----

func.func @concat_shapes(%a: tuple<tensor<2x3xf32>, tensor<2x4xf32>>) {
  // expected-error @below {{'ms.concat' op needs shapes that differ only at axis 0}}
  %0 = "ms.concat"(%a) {axis = 0} : (tuple<tensor<2x3xf32>, tensor<2x4xf32>>) -> tensor<4x3xf32>
  return
}

// -----

func.func @iota_axis() {
  // expected-error @below {{'ms.iota' op needs increasing axes below the rank 1, got [1]}}
  %0 = "ms.iota"() {axis = 1} : () -> tensor<4xf32>
  return
}
