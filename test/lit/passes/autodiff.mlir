// RUN: ms-opt %s --ms-autodiff | FileCheck %s

// The backward pass uses the forward result again.
// CHECK-LABEL: @exp
// CHECK-NEXT: %0 = "ms.exp"(%arg0)
// CHECK-NEXT: %1 = "ms.mul"(%arg1, %0)
// CHECK-NEXT: return %0, %1
func.func @exp(%x: tensor<4xf32>, %dy: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %y = "ms.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %operands = builtin.unrealized_conversion_cast %y, %dy, %x : tensor<4xf32>, tensor<4xf32>, tensor<4xf32> to tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>
  %gradients = "ms.grad"(%operands) {outputs = 1} : (tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>) -> tuple<tensor<4xf32>>
  %dx = builtin.unrealized_conversion_cast %gradients : tuple<tensor<4xf32>> to tensor<4xf32>
  return %y, %dx : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @two_uses_add_up
// CHECK-NEXT: %0 = "ms.mul"(%arg1, %arg0)
// CHECK-NEXT: %1 = "ms.mul"(%arg1, %arg0)
// CHECK-NEXT: %2 = "ms.add"(%0, %1)
// CHECK-NEXT: return %2
func.func @two_uses_add_up(%x: tensor<4xf32>, %dy: tensor<4xf32>) -> tensor<4xf32> {
  %y = "ms.mul"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %operands = builtin.unrealized_conversion_cast %y, %dy, %x : tensor<4xf32>, tensor<4xf32>, tensor<4xf32> to tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>
  %gradients = "ms.grad"(%operands) {outputs = 1} : (tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>) -> tuple<tensor<4xf32>>
  %dx = builtin.unrealized_conversion_cast %gradients : tuple<tensor<4xf32>> to tensor<4xf32>
  return %dx : tensor<4xf32>
}

// CHECK-LABEL: @only_the_watched_use
// CHECK-NEXT: %0 = "ms.mul"(%arg1, %arg0)
// CHECK-NEXT: return %0
func.func @only_the_watched_use(%x: tensor<4xf32>, %dy: tensor<4xf32>) -> tensor<4xf32> {
  %w = "ms.watch"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %y = "ms.mul"(%w, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %operands = builtin.unrealized_conversion_cast %y, %dy, %w : tensor<4xf32>, tensor<4xf32>, tensor<4xf32> to tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>
  %gradients = "ms.grad"(%operands) {outputs = 1} : (tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>) -> tuple<tensor<4xf32>>
  %dw = builtin.unrealized_conversion_cast %gradients : tuple<tensor<4xf32>> to tensor<4xf32>
  return %dw : tensor<4xf32>
}

// CHECK-LABEL: @stopped
// CHECK-NEXT: %0 = "ms.constant"() {value = dense<0.000000e+00> : tensor<4xf32>}
// CHECK-NEXT: return %0
func.func @stopped(%x: tensor<4xf32>, %dy: tensor<4xf32>) -> tensor<4xf32> {
  %y = "ms.stop_gradient"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %operands = builtin.unrealized_conversion_cast %y, %dy, %x : tensor<4xf32>, tensor<4xf32>, tensor<4xf32> to tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>
  %gradients = "ms.grad"(%operands) {outputs = 1} : (tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>) -> tuple<tensor<4xf32>>
  %dx = builtin.unrealized_conversion_cast %gradients : tuple<tensor<4xf32>> to tensor<4xf32>
  return %dx : tensor<4xf32>
}

// CHECK-LABEL: @sum
// CHECK-NEXT: %0 = "ms.broadcast"(%arg1) {axes = array<i64: 0>} : (tensor<2xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: return %0
func.func @sum(%x: tensor<2x3xf32>, %dy: tensor<2xf32>) -> tensor<2x3xf32> {
  %y = "ms.reduce"(%x) {kind = "sum", axes = array<i64: 1>} : (tensor<2x3xf32>) -> tensor<2xf32>
  %operands = builtin.unrealized_conversion_cast %y, %dy, %x : tensor<2xf32>, tensor<2xf32>, tensor<2x3xf32> to tuple<tensor<2xf32>, tensor<2xf32>, tensor<2x3xf32>>
  %gradients = "ms.grad"(%operands) {outputs = 1} : (tuple<tensor<2xf32>, tensor<2xf32>, tensor<2x3xf32>>) -> tuple<tensor<2x3xf32>>
  %dx = builtin.unrealized_conversion_cast %gradients : tuple<tensor<2x3xf32>> to tensor<2x3xf32>
  return %dx : tensor<2x3xf32>
}

// No gradient is built for an operand that nobody asks about.
// CHECK-LABEL: @filter_alone
// CHECK-NEXT: %0 = "ms.conv_filter_grad"(%arg0, %arg2)
// CHECK-NEXT: return %0
func.func @filter_alone(%x: tensor<1x5x2xf32>, %w: tensor<3x2x4xf32>, %dy: tensor<1x5x4xf32>) -> tensor<3x2x4xf32> {
  %y = "ms.conv"(%x, %w) {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 1>, high = array<i64: 1>, groups = 1} : (tensor<1x5x2xf32>, tensor<3x2x4xf32>) -> tensor<1x5x4xf32>
  %operands = builtin.unrealized_conversion_cast %y, %dy, %w : tensor<1x5x4xf32>, tensor<1x5x4xf32>, tensor<3x2x4xf32> to tuple<tensor<1x5x4xf32>, tensor<1x5x4xf32>, tensor<3x2x4xf32>>
  %gradients = "ms.grad"(%operands) {outputs = 1} : (tuple<tensor<1x5x4xf32>, tensor<1x5x4xf32>, tensor<3x2x4xf32>>) -> tuple<tensor<3x2x4xf32>>
  %dw = builtin.unrealized_conversion_cast %gradients : tuple<tensor<3x2x4xf32>> to tensor<3x2x4xf32>
  return %dw : tensor<3x2x4xf32>
}
