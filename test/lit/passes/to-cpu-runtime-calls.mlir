// RUN: ms-opt %s --ms-to-cpu > %t
// RUN: FileCheck %s < %t
// RUN: ms-opt %t --ms-to-cpu --emit-assembly | FileCheck %s --check-prefix=CODE

// Two kernels share one declaration, and the text can be compiled again.
// CHECK: func.func private @sporec_arg_sort(index, index, index)
// CHECK-NOT: func.func private @sporec_arg_sort
// CODE-COUNT-2: sporec_arg_sort
func.func @main(%x: tensor<4x9xf32>) -> (tensor<2x9xi64>, tensor<4x9xi64>) {
  %0 = "ms.arg_sort"(%x) {axis = 0, descending = true, count = 2} : (tensor<4x9xf32>) -> tensor<2x9xi64>
  %1 = "ms.arg_sort"(%x) {axis = 1, descending = false, count = 9} : (tensor<4x9xf32>) -> tensor<4x9xi64>
  return %0, %1 : tensor<2x9xi64>, tensor<4x9xi64>
}
