// RUN: ms-opt %s --ms-ascend-memory | FileCheck %s
// RUN: not ms-opt %s --ms-ascend-memory=memory=3072 2>&1 | FileCheck %s --check-prefix=SMALL
// SMALL: error: the model needs 4.00 KiB of device memory, but the limit is 3.00 KiB

// 484 bytes and 32 more take two blocks. The third of the arena's tensors takes the first's place.
// CHECK: {offset = 0 : i64, space = "input"
// CHECK-NEXT: {offset = 1024 : i64, space = "result"
// CHECK-NEXT: {offset = 2048 : i64, space = "arena"
// CHECK-NEXT: {offset = 3072 : i64, space = "arena"
// CHECK-NEXT: {offset = 2048 : i64, space = "arena"
func.func @reuse(%x: tensor<121xf32>) -> tensor<121xf32> {
  %0 = "ms.cumulative"(%x) {axis = 0, reverse = false, kind = "sum"} : (tensor<121xf32>) -> tensor<121xf32>
  %1 = "ms.cumulative"(%0) {axis = 0, reverse = false, kind = "sum"} : (tensor<121xf32>) -> tensor<121xf32>
  %2 = "ms.cumulative"(%1) {axis = 0, reverse = false, kind = "sum"} : (tensor<121xf32>) -> tensor<121xf32>
  %3 = "ms.cumulative"(%2) {axis = 0, reverse = false, kind = "sum"} : (tensor<121xf32>) -> tensor<121xf32>
  return %3 : tensor<121xf32>
}

// A collective's inputs lie back to back, as do its outputs, with a block before and after each.
// CHECK: {offset = 2560 : i64, space = "arena", type = tensor<200xf32>}
// CHECK-NEXT: {offset = 3584 : i64, space = "arena", type = tensor<200xf32>}
// CHECK-NEXT: {offset = 5632 : i64, space = "arena", type = tensor<200xf32>}
// CHECK-NEXT: {offset = 6656 : i64, space = "arena", type = tensor<200xf32>}
// CHECK-NEXT: {offset = 2048 : i64, space = "arena", type = tensor<0xui8>}
// CHECK-NEXT: {offset = 4608 : i64, space = "arena", type = tensor<0xui8>}
// CHECK-NEXT: {offset = 5120 : i64, space = "arena", type = tensor<0xui8>}
// CHECK-NEXT: {offset = 7680 : i64, space = "arena", type = tensor<0xui8>}
func.func @main(%x: tensor<200xf32>) -> tensor<200xf32> {
  %0 = "ms.exp"(%x) : (tensor<200xf32>) -> tensor<200xf32>
  %1 = "ms.all_reduce"(%0) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>, bucket = 1} : (tensor<200xf32>) -> tensor<200xf32>
  %2 = "ms.all_reduce"(%x) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>, bucket = 1} : (tensor<200xf32>) -> tensor<200xf32>
  %3 = "ms.div"(%1, %2) : (tensor<200xf32>, tensor<200xf32>) -> tensor<200xf32>
  return %3 : tensor<200xf32>
}
