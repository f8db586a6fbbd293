// RUN: ms-opt %s --ms-to-gpu -o %t
// RUN: FileCheck %s < %t

// The passes before it fuse for its target, and a module that is past it is left alone.
// RUN: ms-opt %s --ms-simplify --ms-fuse --ms-to-gpu | ms-opt --ms-fuse --ms-to-gpu -o %t.again
// RUN: diff %t %t.again

// RUN: ms-opt %s --ms-to-gpu=arch=sm_90 --emit-assembly | FileCheck %s --check-prefix=PTX
// PTX: .target sm_90
// PTX: .extern .shared
// PTX: .entry main_kernel0(
// PTX: mma.sync.aligned.m16n8k16
// PTX: .entry main_kernel1(
// PTX: shfl.sync.bfly

// RUN: not ms-opt %s --ms-to-gpu=arch=sm_70 2>&1 | FileCheck %s --check-prefix=OLD
// OLD: error: needs one of sm_80, sm_90, sm_90a, got 'sm_70'

// RUN: not ms-opt %t --ms-to-cpu 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: error: cannot change the target of kernels that were formed for sm_80

// CHECK: ms.stage = "gpu", ms.target = {architecture = "sm_80"}
// CHECK: gpu.func @main_kernel0(%arg0: memref<65536xf16>, %arg1: memref<65536xf16>,
// CHECK: nvgpu.device_async_copy
// CHECK: scf.for
// CHECK: nvvm.cp.async.wait.group
// CHECK-NEXT: gpu.barrier
// CHECK: nvgpu.ldmatrix
// CHECK: nvvm.mma.sync
// CHECK: gpu.func @main_kernel1(
// CHECK: vector.load {{.*}}alignment = 16
// CHECK: gpu.shuffle xor
// CHECK: call @main_kernel0(%arg0, %arg1)
!x = tensor<256x256xf16>
func.func @main(%a: !x, %b: !x) -> tensor<256xf16> {
  %y = "ms.matmul"(%a, %b) {batch = 0, depth = 1} : (!x, !x) -> !x
  %z = "ms.reduce"(%y) {kind = "sum", axes = array<i64: 1>} : (!x) -> tensor<256xf16>
  return %z : tensor<256xf16>
}
