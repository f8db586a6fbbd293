// RUN: ms-opt %s --ms-ascend-host-copies | FileCheck %s

// The table stays on the host. Only the indices go there, and the rows come back.
// CHECK: %0 = "ascend.buffer"() {on_host = true, space = "weight", type = tensor<1000x8xf32>}
// CHECK: title = "Neg", unit = "AICPU"
// CHECK-NEXT: "ascend.memcpy_async"(%{{[0-9]+}}, %[[INDICES:[0-9]+]])
// CHECK-NEXT: "ascend.kernel"(%0, %[[INDICES]], %[[ROWS:[0-9]+]]) {{.*}}title = "Gather", unit = "Host"
// CHECK-NEXT: "ascend.memcpy_async"(%[[ROWS]], %[[COPY:[0-9]+]])
// CHECK-NEXT: "ascend.kernel"(%[[COPY]], {{.*}}title = "Relu", unit = "AICore"
func.func @main(%table: tensor<1000x8xf32> {ms.parameter = "table"}, %at: tensor<4xi64>) -> tensor<4x8xf32> {
  %0 = "ms.neg"(%at) : (tensor<4xi64>) -> tensor<4xi64>
  %1 = "ms.gather"(%table, %0) : (tensor<1000x8xf32>, tensor<4xi64>) -> tensor<4x8xf32> loc("CPU")
  %2 = "ms.relu"(%1) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %2 : tensor<4x8xf32>
}
