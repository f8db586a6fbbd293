// RUN: ms-opt %s --ms-ascend-formats | FileCheck %s

// Between two convolutions, the bias and the relu work on NC1HWC0, whose padding is zeroed again.
// CHECK: "ascend.trans_data"({{.*}}target = "NC1HWC0"
// CHECK: "ascend.trans_data"({{.*}}target = "FRACTAL_Z"
// CHECK: "ascend.conv"
// CHECK-NOT: NC1HWC0
// CHECK: "ms.add"({{.*}} -> tensor<1x1x8x8x16xf32>
// CHECK: "ms.select"
// CHECK-NEXT: "ms.relu"({{.*}} -> tensor<1x1x8x8x16xf32>
// CHECK-NOT: NC1HWC0
// CHECK: "ascend.conv"
// CHECK-NEXT: "ascend.trans_data"({{.*}}source = "NC1HWC0"
func.func @main(%x: tensor<1x8x8x5xf32>, %w: tensor<1x1x5x5xf32>, %b: tensor<5xf32>) -> tensor<1x8x8x5xf32> {
  %0 = "ms.conv"(%x, %w) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, low = array<i64: 0, 0>, high = array<i64: 0, 0>, groups = 1} : (tensor<1x8x8x5xf32>, tensor<1x1x5x5xf32>) -> tensor<1x8x8x5xf32>
  %1 = "ms.broadcast"(%b) {axes = array<i64: 3>} : (tensor<5xf32>) -> tensor<1x8x8x5xf32>
  %2 = "ms.add"(%0, %1) : (tensor<1x8x8x5xf32>, tensor<1x8x8x5xf32>) -> tensor<1x8x8x5xf32>
  %3 = "ms.relu"(%2) : (tensor<1x8x8x5xf32>) -> tensor<1x8x8x5xf32>
  %4 = "ms.conv"(%3, %w) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, low = array<i64: 0, 0>, high = array<i64: 0, 0>, groups = 1} : (tensor<1x8x8x5xf32>, tensor<1x1x5x5xf32>) -> tensor<1x8x8x5xf32>
  return %4 : tensor<1x8x8x5xf32>
}

// A Cast to f32 and back goes too.
// CHECK-LABEL: @casts
// CHECK-NOT: "ms.cast"
// CHECK: "ms.neg"(%arg0)
func.func @casts(%x: tensor<4xf16>) -> tensor<4xf16> {
  %0 = "ms.cast"(%x) : (tensor<4xf16>) -> tensor<4xf32>
  %1 = "ms.cast"(%0) : (tensor<4xf32>) -> tensor<4xf16>
  %2 = "ms.neg"(%1) : (tensor<4xf16>) -> tensor<4xf16>
  return %2 : tensor<4xf16>
}
