// RUN: ms-opt %s --ms-ascend-atomic-clean --split-input-file | FileCheck %s

// The cores share a long sum, and each adds its part.
// CHECK: "ascend.atomic_addr_clean"(%[[SUM:[0-9]+]])
// CHECK-NEXT: "ascend.kernel"(%0, %[[SUM]]) {accumulates = true
func.func @main(%x: tensor<65536x4xf32>) -> tensor<4xf32> {
  %0 = "ms.reduce"(%x) {kind = "sum", axes = array<i64: 0>} : (tensor<65536x4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// What feeds a collective is cleaned too, for its padding.
// CHECK: "ascend.atomic_addr_clean"(%[[MADE:[0-9]+]])
// CHECK-NEXT: "ascend.kernel"(%0, %[[MADE]])
// CHECK-NEXT: "ascend.atomic_addr_clean"(%[[COPY:[0-9]+]])
// CHECK-NEXT: "ascend.memcpy_async"(%0, %[[COPY]])
// CHECK-NEXT: "ascend.hccl"
func.func @main(%x: tensor<200xf32>) -> tensor<200xf32> {
  %0 = "ms.exp"(%x) : (tensor<200xf32>) -> tensor<200xf32>
  %1 = "ms.all_reduce"(%0) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>, bucket = 1} : (tensor<200xf32>) -> tensor<200xf32>
  %2 = "ms.all_reduce"(%x) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>, bucket = 1} : (tensor<200xf32>) -> tensor<200xf32>
  %3 = "ms.div"(%1, %2) : (tensor<200xf32>, tensor<200xf32>) -> tensor<200xf32>
  return %3 : tensor<200xf32>
}
