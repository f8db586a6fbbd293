// RUN: ms-opt %s --ms-ascend-labels | FileCheck %s

// CHECK: "ascend.label_set"() {id = 5 :
// CHECK-NEXT: "ascend.label_switch"({{.*}}labels = array<i64: 3, 4>
// CHECK-NEXT: "ascend.label_set"() {id = 4 :
// In the loop, a branch. Index 0 is its false arm.
// CHECK: "ascend.label_switch"({{.*}}labels = array<i64: 0, 1>
// CHECK-NEXT: "ascend.label_set"() {id = 1 :
// CHECK-NEXT: title = "Exp"
// CHECK-NEXT: "ascend.label_goto"() {id = 2 :
// CHECK-NEXT: "ascend.label_set"() {id = 0 :
// CHECK-NEXT: title = "Sin"
// CHECK-NEXT: "ascend.label_set"() {id = 2 :
// CHECK: "ascend.label_goto"() {id = 5 :
// CHECK-NEXT: "ascend.label_set"() {id = 3 :
func.func @main(%x: tensor<f32>, %limit: tensor<f32>, %flag: tensor<i1>) -> tensor<f32> {
  %0 = scf.while (%y = %x) : (tensor<f32>) -> tensor<f32> {
    %less = "ms.compare"(%y, %limit) {predicate = "lt"} : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %goes = tensor.extract %less[] : tensor<i1>
    scf.condition(%goes) %y : tensor<f32>
  } do {
  ^bb0(%y: tensor<f32>):
    %bit = tensor.extract %flag[] : tensor<i1>
    %next = scf.if %bit -> tensor<f32> {
      %1 = "ms.exp"(%y) : (tensor<f32>) -> tensor<f32>
      scf.yield %1 : tensor<f32>
    } else {
      %1 = "ms.sin"(%y) : (tensor<f32>) -> tensor<f32>
      scf.yield %1 : tensor<f32>
    }
    scf.yield %next : tensor<f32>
  }
  return %0 : tensor<f32>
}
