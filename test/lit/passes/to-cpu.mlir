// RUN: ms-opt %s --ms-to-cpu -o %t
// RUN: FileCheck %s < %t

// A module that is past a pass is left alone.
// RUN: ms-opt %t --ms-autodiff --ms-simplify --ms-fuse --ms-to-cpu -o %t.again
// RUN: diff %t %t.again

// RUN: not ms-opt %s --emit-assembly 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: assembly needs --ms-to-cpu first

// RUN: ms-opt %t --emit-assembly | FileCheck %s --check-prefix=ASM
// ASM: main_kernel0:
// ASM-NOT: expf

// A kernel does a range of items on flat buffers, and exp is a polynomial on vectors.
// CHECK: private @main_kernel0_cpu(%arg0: memref<1000xf32>, %arg1: memref<1000xf32>,
// CHECK-SAME: ms.items =
// CHECK: scf.for %{{.*}} = %arg3 to %arg4
// CHECK: vector.load %arg0
// CHECK: vector.fma
// CHECK: vector.store %{{.*}}, %arg1
// CHECK-NOT: ms.exp
// CHECK: call @main_kernel0(%arg0)
func.func @main(%x: tensor<1000xf32>) -> tensor<1000xf32> {
  %y = "ms.exp"(%x) : (tensor<1000xf32>) -> tensor<1000xf32>
  return %y : tensor<1000xf32>
}
