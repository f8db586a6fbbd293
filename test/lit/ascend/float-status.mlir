// RUN: ms-opt %s --ms-ascend-float-status | FileCheck %s

// The flag is cleared before the kernel that may overflow. The values are read only if it is set.
// CHECK: "ascend.npu_alloc_float_status"(%[[STATUS:[0-9]+]])
// CHECK-NEXT: "ascend.npu_clear_float_status"(%[[STATUS]])
// CHECK-NEXT: title = "Mul"
// CHECK-NEXT: "ascend.npu_get_float_status"(%[[STATUS]], %[[STATUS]],
// CHECK: "ascend.if"
// CHECK-NEXT: title = "ReduceMin_Abs_Compare_Cast"
func.func @main(%x: tensor<64xf16>) -> tensor<i1> {
  %0 = "ms.mul"(%x, %x) : (tensor<64xf16>, tensor<64xf16>) -> tensor<64xf16>
  %1 = "ms.abs"(%0) : (tensor<64xf16>) -> tensor<64xf16>
  %inf = "ms.constant"() {value = dense<0x7C00> : tensor<64xf16>} : () -> tensor<64xf16>
  %2 = "ms.compare"(%1, %inf) {predicate = "lt"} : (tensor<64xf16>, tensor<64xf16>) -> tensor<64xi1>
  %3 = "ms.reduce"(%2) {kind = "min", axes = array<i64: 0>} : (tensor<64xi1>) -> tensor<i1>
  return %3 : tensor<i1>
}
