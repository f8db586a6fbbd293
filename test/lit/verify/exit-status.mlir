// RUN: not ms-opt %s 2>&1 | FileCheck %s

func.func @main(%a: tensor<4xf32>, %b: tensor<5xf32>) -> tensor<4xf32> {
  // CHECK: exit-status.mlir:5:8: error: 'ms.add' op needs operands of one shape
  %0 = "ms.add"(%a, %b) : (tensor<4xf32>, tensor<5xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
// CHECK-NOT: Traceback
