// RUN: ms-opt %s --ms-ascend-streams | FileCheck %s

// One event leads to the collective, and one from it to its first reader.
// CHECK: "ascend.stream_active"() {id = 1 : i64, stream = 0
// CHECK: "ascend.memcpy_async"
// CHECK-NEXT: "ascend.send"() {id = 0 : i64, stream = 0
// CHECK-NEXT: "ascend.recv"() {id = 0 : i64, stream = 1
// CHECK-NEXT: "ascend.hccl"({{.*}}stream = 1
// CHECK-NEXT: "ascend.send"() {id = 1 : i64, stream = 1
// CHECK-NEXT: "ascend.recv"() {id = 1 : i64, stream = 0
// CHECK-NEXT: stream = 0 : i64, title = "Div"
// CHECK: streams = ["compute", "HCCL"]
func.func @main(%x: tensor<200xf32>) -> tensor<200xf32> {
  %0 = "ms.exp"(%x) : (tensor<200xf32>) -> tensor<200xf32>
  %1 = "ms.all_reduce"(%0) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>, bucket = 1} : (tensor<200xf32>) -> tensor<200xf32>
  %2 = "ms.all_reduce"(%x) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>, bucket = 1} : (tensor<200xf32>) -> tensor<200xf32>
  %3 = "ms.div"(%1, %2) : (tensor<200xf32>, tensor<200xf32>) -> tensor<200xf32>
  return %3 : tensor<200xf32>
}

// An AI CPU kernel that reads only constants has a stream of its own.
// CHECK: stream = 1 : i64, title = "Cumulative", unit = "AICPU"
// CHECK: streams = ["compute", "independent"]
func.func @independent(%x: tensor<300xi32>) -> tensor<300xi32> {
  %0 = "ms.iota"() {axis = 0} : () -> tensor<300xi32>
  %1 = "ms.cumulative"(%0) {axis = 0, reverse = false, kind = "sum"} : (tensor<300xi32>) -> tensor<300xi32>
  %2 = "ms.add"(%1, %x) : (tensor<300xi32>, tensor<300xi32>) -> tensor<300xi32>
  return %2 : tensor<300xi32>
}
