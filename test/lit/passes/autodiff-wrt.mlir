// RUN: ms-opt %s --ms-autodiff=wrt=1,0 --ms-simplify | FileCheck %s
// CHECK: %0 = "ms.mul"(%arg0, %arg1)
// CHECK-NEXT: return %0, %arg0, %arg1

// RUN: not ms-opt %s --ms-autodiff=wrt=2 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: 'main' has no argument '2'

// RUN: not ms-opt %s --ms-fuse --ms-autodiff=wrt=0 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: error: cannot differentiate once kernels are formed

func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %y = "ms.mul"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
