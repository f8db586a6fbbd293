// RUN: ms-opt %s --ms-ascend-select --split-input-file --verify-diagnostics | FileCheck %s

// An f32 product is narrowed, and each of its tensors gets a TransData.
// CHECK-LABEL: @narrowed
// CHECK: "ms.cast"(%arg0) : (tensor<8x40xf32>) -> tensor<8x40xf16>
// CHECK: "ascend.trans_data"({{.*}}target = "FRACTAL_NZ"} : (tensor<8x40xf16>) -> tensor<3x1x16x16xf16>
// CHECK: "ascend.matmul"({{.*}} -> tensor<2x1x16x16xf32>
// CHECK-NEXT: "ascend.trans_data"({{.*}}target = "ND"} : (tensor<2x1x16x16xf32>) -> tensor<8x20xf32>
func.func @narrowed(%x: tensor<8x40xf32>, %w: tensor<40x20xf32>) -> tensor<8x20xf32> {
  %0 = "ms.matmul"(%x, %w) {batch = 0, depth = 1} : (tensor<8x40xf32>, tensor<40x20xf32>) -> tensor<8x20xf32>
  return %0 : tensor<8x20xf32>
}

// -----

// An AI Core adds in f16, but has exp only for f32.
// CHECK-LABEL: @widened
// CHECK-NEXT: "ms.add"(%arg0, %arg0) : (tensor<4xf16>, tensor<4xf16>)
// CHECK-NEXT: "ms.cast"(%0) : (tensor<4xf16>) -> tensor<4xf32>
// CHECK-NEXT: "ms.exp"
// CHECK-NEXT: "ms.cast"(%2) : (tensor<4xf32>) -> tensor<4xf16>
func.func @widened(%x: tensor<4xf16>) -> tensor<4xf16> {
  %0 = "ms.add"(%x, %x) : (tensor<4xf16>, tensor<4xf16>) -> tensor<4xf16>
  %1 = "ms.exp"(%0) : (tensor<4xf16>) -> tensor<4xf16>
  return %1 : tensor<4xf16>
}

// -----

func.func @refused(%x: tensor<4xbf16>) -> tensor<4xbf16> {
  // expected-error @+1 {{'ms.neg' has no Ascend kernel for bfloat16}}
  %0 = "ms.neg"(%x) : (tensor<4xbf16>) -> tensor<4xbf16>
  return %0 : tensor<4xbf16>
}
