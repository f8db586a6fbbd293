// RUN: ms-opt %s --ms-simplify | FileCheck %s

// CHECK-LABEL: @repeated_and_unused
// CHECK-NEXT: %0 = "ms.exp"(%arg0)
// CHECK-NEXT: %1 = "ms.add"(%0, %0)
// CHECK-NEXT: return %1
func.func @repeated_and_unused(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = "ms.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %b = "ms.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %unused = "ms.log"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %y = "ms.add"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @constants
// CHECK-NEXT: %0 = "ms.constant"() {value = dense<[3, 6]> : tensor<2xi32>}
// CHECK-NEXT: return %0
func.func @constants() -> tensor<2xi32> {
  %a = "ms.constant"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  %b = "ms.constant"() {value = dense<3> : tensor<2xi32>} : () -> tensor<2xi32>
  %y = "ms.mul"(%a, %b) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %one = "ms.constant"() {value = dense<1.0> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
  %a = "ms.mul"(%one, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %b = "ms.transpose"(%a) {permutation = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %c = "ms.transpose"(%b) {permutation = array<i64: 1, 0>} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %d = "ms.reshape"(%c) : (tensor<2x3xf32>) -> tensor<6xf32>
  %e = "ms.reshape"(%d) : (tensor<6xf32>) -> tensor<2x3xf32>
  return %e : tensor<2x3xf32>
}

// Each of these would change for a negative zero, a NaN or an infinity.
// CHECK-LABEL: @not_identities
// CHECK: "ms.add"(%arg0, %0)
// CHECK-NEXT: "ms.mul"(%arg0, %0)
// CHECK-NEXT: "ms.sub"(%arg0, %arg0)
func.func @not_identities(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<4xf32>} : () -> tensor<4xf32>
  %a = "ms.add"(%x, %zero) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %b = "ms.mul"(%x, %zero) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %c = "ms.sub"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %a, %b, %c : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @before_the_broadcast
// CHECK-NEXT: %0 = "ms.sqrt"(%arg0) : (tensor<3xf32>)
// CHECK-NEXT: %1 = "ms.broadcast"(%0)
// CHECK-NEXT: return %1
func.func @before_the_broadcast(%x: tensor<3xf32>) -> tensor<8x3xf32> {
  %wide = "ms.broadcast"(%x) {axes = array<i64: 1>} : (tensor<3xf32>) -> tensor<8x3xf32>
  %y = "ms.sqrt"(%wide) : (tensor<8x3xf32>) -> tensor<8x3xf32>
  return %y : tensor<8x3xf32>
}
