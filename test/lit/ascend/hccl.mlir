// RUN: ms-opt %s --ms-ascend-hccl | FileCheck %s

// One task takes the bucket. A kernel's result is its input as it stands, and an argument is copied.
// CHECK: "ascend.kernel"(%0, %[[MADE:[0-9]+]])
// CHECK-NEXT: "ascend.memcpy_async"(%0, %[[COPY:[0-9]+]])
// CHECK-NEXT: "ascend.hccl"(%[[MADE]], %[[COPY]], {{.*}}inputs = 2{{.*}}title = "HcomAllReduce"
// CHECK-NEXT: title = "Div"
func.func @main(%x: tensor<200xf32>) -> tensor<200xf32> {
  %0 = "ms.exp"(%x) : (tensor<200xf32>) -> tensor<200xf32>
  %1 = "ms.all_reduce"(%0) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>, bucket = 1} : (tensor<200xf32>) -> tensor<200xf32>
  %2 = "ms.all_reduce"(%x) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>, bucket = 1} : (tensor<200xf32>) -> tensor<200xf32>
  %3 = "ms.div"(%1, %2) : (tensor<200xf32>, tensor<200xf32>) -> tensor<200xf32>
  return %3 : tensor<200xf32>
}
