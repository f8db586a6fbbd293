// RUN: ms-opt %s --split-input-file --verify-diagnostics --ms-lower-fake-quant=mode=integer

!x = tensor<4x4xf32>
!c = tensor<4xf32>
!s = tensor<f32>
func.func @stays_float(%x: !x, %w: !x {ms.parameter = "fc.weight"}, %a: !s {ms.parameter = "a"}, %b: !s {ms.parameter = "b"},
                       %as: !c {ms.parameter = "as"}, %bs: !c {ms.parameter = "bs"}) -> (!x, !x, !x, !x, !x, !x, !x) {
  %xq = "ms.fake_quant"(%x, %a, %b) : (!x, !s, !s) -> !x
  %wq = "ms.fake_quant"(%w, %a, %b) : (!x, !s, !s) -> !x
  // expected-remark @below {{ms.matmul of fc.weight stays float, since its input has no range}}
  %0 = "ms.matmul"(%x, %wq) {batch = 0, depth = 1} : (!x, !x) -> !x
  // expected-remark @below {{since its weights have no range of 8 bits or fewer}}
  %1 = "ms.matmul"(%xq, %w) {batch = 0, depth = 1} : (!x, !x) -> !x
  %by_input = "ms.fake_quant"(%w, %as, %bs) {axes = array<i64: 0>} : (!x, !c, !c) -> !x
  // expected-remark @below {{since its weights have a range for each input channel}}
  %2 = "ms.matmul"(%xq, %by_input) {batch = 0, depth = 1} : (!x, !x) -> !x
  %by_channel = "ms.fake_quant"(%x, %as, %bs) {axes = array<i64: 1>} : (!x, !c, !c) -> !x
  // expected-remark @below {{since its input has a range for each channel}}
  %3 = "ms.matmul"(%by_channel, %wq) {batch = 0, depth = 1} : (!x, !x) -> !x
  // expected-remark @below {{ms.tanh stays float, since it has no integer form}}
  %4 = "ms.tanh"(%xq) : (!x) -> !x
  // expected-remark @below {{ms.fake_quant of head.act stays float, since it has 12 bits}}
  %5 = "ms.fake_quant"(%x, %a, %b) {bits = 12, layer = "head.act"} : (!x, !s, !s) -> !x
  // expected-remark @below {{ms.matmul of fc.weight gives floats, since its result has several readers and no range}}
  %shared = "ms.matmul"(%xq, %wq) {batch = 0, depth = 1} : (!x, !x) -> !x
  %rounded = "ms.fake_quant"(%shared, %a, %b) : (!x, !s, !s) -> !x
  // expected-remark @below {{ms.add stays float, since an input has no range}}
  %6 = "ms.add"(%shared, %rounded) : (!x, !x) -> !x
  return %0, %1, %2, %3, %4, %5, %6 : !x, !x, !x, !x, !x, !x, !x
}

// -----

// expected-remark @below {{all stays float, since there is no fake-quant}}
module {
  func.func @plain(%x: tensor<4xf32>) -> tensor<4xf32> {
    return %x : tensor<4xf32>
  }
}

// -----

func.func @unobserved(%x: tensor<4xf32>, %a: tensor<f32>) -> tensor<4xf32> {
  // expected-error @below {{cannot lower conv1.act: it has seen no data}}
  %y = "ms.fake_quant"(%x, %a, %a) {layer = "conv1.act", flaw = "has seen no data"} : (tensor<4xf32>, tensor<f32>, tensor<f32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @bits(%x: tensor<4xf32>, %a: tensor<f32>) -> tensor<4xf32> {
  // expected-error @below {{needs 2 to 16 bits for conv1.act, got 1}}
  %y = "ms.fake_quant"(%x, %a, %a) {layer = "conv1.act", bits = 1} : (tensor<4xf32>, tensor<f32>, tensor<f32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @axis(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs increasing axes of float32[4] for conv1.act, got [1]}}
  %y = "ms.fake_quant"(%x, %x, %x) {layer = "conv1.act", axes = array<i64: 1>} : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @wide(%x: tensor<4x4xi32>) -> tensor<4x4xi32> {
  // expected-error @below {{does not support int32}}
  %y = "ms.integer_matmul"(%x, %x) {batch = 0, depth = 1} : (tensor<4x4xi32>, tensor<4x4xi32>) -> tensor<4x4xi32>
  return %y : tensor<4x4xi32>
}
