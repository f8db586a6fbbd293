// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @image_rank(%a: tensor<2x3xf32>) {
  // expected-error @below {{'ms.windows' op needs batch, spatial and channel axes, got float32[2, 3]}}
  %0 = "ms.windows"(%a) {sizes = array<i64: 2>, strides = array<i64: 1>, dilations = array<i64: 1>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @stride(%a: tensor<1x5x2xf32>) {
  // expected-error @below {{'ms.windows' op needs strides of at least 1, got [0]}}
  %0 = "ms.windows"(%a) {sizes = array<i64: 2>, strides = array<i64: 0>, dilations = array<i64: 1>} : (tensor<1x5x2xf32>) -> tensor<1x4x2x2xf32>
  return
}

// -----

func.func @window_too_large(%a: tensor<1x5x2xf32>) {
  // expected-error @below {{'ms.max_pool' op cannot fit a window of [7] in a padded [6]}}
  %0 = "ms.max_pool"(%a) {sizes = array<i64: 4>, strides = array<i64: 1>, dilations = array<i64: 2>, low = array<i64: 1>, high = array<i64: 0>} : (tensor<1x5x2xf32>) -> tensor<1x1x2xf32>
  return
}

// -----

func.func @not_those_windows(%a: tensor<1x3x2x2xf32>) {
  // expected-error @below {{'ms.overlap_add' op needs the windows float32[1, 4, 2, 2], got float32[1, 3, 2, 2]}}
  %0 = "ms.overlap_add"(%a) {sizes = array<i64: 2>, strides = array<i64: 1>, dilations = array<i64: 1>} : (tensor<1x3x2x2xf32>) -> tensor<1x5x2xf32>
  return
}

// -----

func.func @filter_rank(%a: tensor<1x5x2xf32>, %b: tensor<2x4xf32>) {
  // expected-error @below {{'ms.conv' op needs a filter of rank 3, got float32[2, 4]}}
  %0 = "ms.conv"(%a, %b) {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>, high = array<i64: 0>, groups = 1} : (tensor<1x5x2xf32>, tensor<2x4xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @no_groups(%a: tensor<1x5x2xf32>, %b: tensor<3x2x4xf32>) {
  // expected-error @below {{'ms.conv' op needs at least 1 group, got 0}}
  %0 = "ms.conv"(%a, %b) {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>, high = array<i64: 0>, groups = 0} : (tensor<1x5x2xf32>, tensor<3x2x4xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @input_channels(%a: tensor<1x5x3xf32>, %b: tensor<3x2x4xf32>) {
  // expected-error @below {{'ms.conv' op needs 2 input channels, got 3}}
  %0 = "ms.conv"(%a, %b) {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>, high = array<i64: 0>, groups = 1} : (tensor<1x5x3xf32>, tensor<3x2x4xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @output_channels(%a: tensor<1x5x2xf32>, %b: tensor<3x1x5xf32>) {
  // expected-error @below {{'ms.conv' op cannot split 5 outputs in 2 groups}}
  %0 = "ms.conv"(%a, %b) {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>, high = array<i64: 0>, groups = 2} : (tensor<1x5x2xf32>, tensor<3x1x5xf32>) -> tensor<1x3x5xf32>
  return
}

// -----

func.func @input_gradient(%a: tensor<1x4x4xf32>, %b: tensor<3x2x4xf32>) {
  // expected-error @below {{'ms.conv_input_grad' op needs an output gradient of float32[1, 3, 4], got float32[1, 4, 4]}}
  %0 = "ms.conv_input_grad"(%a, %b) {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>, high = array<i64: 0>, groups = 1} : (tensor<1x4x4xf32>, tensor<3x2x4xf32>) -> tensor<1x5x2xf32>
  return
}

// -----

func.func @filter_gradient(%a: tensor<1x5x2xf32>, %b: tensor<1x3x6xf32>) {
  // expected-error @below {{'ms.conv_filter_grad' op needs an output gradient of float32[1, 3, 4], got float32[1, 3, 6]}}
  %0 = "ms.conv_filter_grad"(%a, %b) {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>, high = array<i64: 0>, groups = 1} : (tensor<1x5x2xf32>, tensor<1x3x6xf32>) -> tensor<3x2x4xf32>
  return
}
