// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @operand_count(%a: tensor<4xf32>) {
  // expected-error @below {{2 operands}}
  %0 = "ms.add"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @named_operand_count(%a: tensor<2x3xf32>) {
  // expected-error @below {{2 operands}}
  %0 = "ms.matmul"(%a) {batch = 0, depth = 1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @no_result(%a: tensor<2x3xf32>) {
  // expected-error @below {{result}}
  "ms.reshape"(%a) : (tensor<2x3xf32>) -> ()
  return
}

// -----

func.func @no_tuple() {
  // expected-error @below {{operand}}
  %0 = "ms.concat"() {axis = 0} : () -> tensor<4xf32>
  return
}

// -----

func.func @not_a_tuple(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.concat' op needs a tuple of tensors, got tensor<4xf32>}}
  %0 = "ms.concat"(%a) {axis = 0} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @result_count(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.neg' op has 1 result, got 2}}
  %0:2 = "ms.neg"(%a) : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  return
}

// -----

func.func @result_type(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.neg' op gives float32[4], not float32[5]}}
  %0 = "ms.neg"(%a) : (tensor<4xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @dynamic_shape(%a: tensor<?xf32>) {
  // expected-error @below {{'ms.neg' op needs tensors of static shape, got tensor<?xf32>}}
  %0 = "ms.neg"(%a) : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @bare_scalar(%a: f32) {
  // expected-error @below {{'ms.neg' op needs tensors of static shape, got f32}}
  %0 = "ms.neg"(%a) : (f32) -> f32
  return
}

// -----

func.func @element_type(%a: tensor<4xi7>) {
  // expected-error @below {{'ms.neg' op does not support the element type i7}}
  %0 = "ms.neg"(%a) : (tensor<4xi7>) -> tensor<4xi7>
  return
}

// -----

func.func @too_many_axes() {
  // expected-error @below {{'ms.iota' op takes at most 32 dimensions, got 33}}
  %0 = "ms.iota"() {axis = 0} : () -> tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @too_many_elements() {
  // expected-error @below {{'ms.iota' op takes at most 2**56 elements}}
  %0 = "ms.iota"() {axis = 0} : () -> tensor<1073741824x1073741824xf32>
  return
}

// -----

func.func @unknown_attribute(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.neg' op has no attribute 'axis'}}
  %0 = "ms.neg"(%a) {axis = 0} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @missing_attribute(%a: tensor<4xf32>) {
  // expected-error @below {{'ms.transpose' op needs the attribute 'permutation'}}
  %0 = "ms.transpose"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @attribute_kind() {
  // expected-error @below {{'ms.iota' op needs an attribute of kind IntegerAttr, got "rows"}}
  %0 = "ms.iota"() {axis = "rows"} : () -> tensor<4xf32>
  return
}

// -----

func.func @not_a_literal() {
  // expected-error @below {{'ms.constant' op needs a dense literal, got 1 : i64}}
  %0 = "ms.constant"() {value = 1} : () -> tensor<4xf32>
  return
}

// -----

func.func @literal_type() {
  // expected-error @below {{'ms.constant' op gives int32[4], not float32[4]}}
  %0 = "ms.constant"() {value = dense<1> : tensor<4xi32>} : () -> tensor<4xf32>
  return
}
