// RUN: ms-opt %s --ms-ascend-loop-sink=sink=true | FileCheck %s

// CHECK: %[[BATCH:[0-9]+]] = "ascend.buffer"() {space = "batch"
// CHECK: %[[COUNT:[0-9]+]] = "ascend.buffer"() {space = "count"
// CHECK: %[[LIMIT:[0-9]+]] = "ascend.buffer"() {space = "iterations"
// CHECK: "ascend.stream_switch"(%[[COUNT]], %[[LIMIT]]) {id = 2 : i64, inputs = 2 : i64, stream = 0
// CHECK-NEXT: "ascend.stream_switch"(%[[COUNT]], %[[LIMIT]]) {id = 3 : i64, inputs = 2 : i64, stream = 1
// CHECK-NEXT: "ascend.get_next"(%[[BATCH]]) {stream = 2
// CHECK-NEXT: "ascend.send"() {id = 0 : i64, stream = 2
// CHECK-NEXT: "ascend.recv"() {id = 0
// CHECK-NEXT: "ascend.kernel"(%[[COUNT]], %[[COUNT]]) {{.*}}title = "AssignAdd"
// CHECK-NEXT: "ascend.memcpy_async"(%[[BATCH]],
// CHECK-NEXT: "ascend.stream_active"() {id = 0
// CHECK-NEXT: title = "Sub"
// CHECK-NEXT: "ascend.stream_active"() {id = 1
func.func @main(%x: tensor<4xf32>, %w: tensor<4xf32> {ms.parameter = "w"}) -> (tensor<4xf32> {ms.updates = 1}) {
  %0 = "ms.sub"(%w, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
