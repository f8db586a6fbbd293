// RUN: ms-opt %s --ms-ascend-tasks | FileCheck %s

// Ops fuse within a unit: the cube takes its relu along, but f64 is the AI CPU's.
// CHECK: "ascend.kernel"({{.*}}title = "TransData", unit = "AICore"
// CHECK-NEXT: "ascend.kernel"({{.*}}title = "MatMul_Cast_Relu", unit = "AICore"
// CHECK-NEXT: "ascend.kernel"({{.*}}title = "TransData", unit = "AICore"
// CHECK-NEXT: "ascend.kernel"({{.*}}title = "Cast_Sqrt", unit = "AICPU"
// CHECK-NOT: "ascend.kernel"
func.func @main(%x: tensor<32x32xf16>) -> tensor<32x32xf64> {
  %0 = "ms.matmul"(%x, %x) {batch = 0, depth = 1} : (tensor<32x32xf16>, tensor<32x32xf16>) -> tensor<32x32xf16>
  %1 = "ms.relu"(%0) : (tensor<32x32xf16>) -> tensor<32x32xf16>
  %2 = "ms.cast"(%1) : (tensor<32x32xf16>) -> tensor<32x32xf64>
  %3 = "ms.sqrt"(%2) : (tensor<32x32xf64>) -> tensor<32x32xf64>
  return %3 : tensor<32x32xf64>
}
