// RUN: ms-opt %s --ms-to-ascend -o %t
// RUN: FileCheck %s < %t

// The small passes make the same, through their text.
// RUN: ms-opt %s --ms-ascend-formats --mlir-print-debuginfo | ms-opt --ms-ascend-labels --mlir-print-debuginfo | ms-opt --ms-to-ascend -o %t.again
// RUN: diff %t %t.again

// RUN: ms-opt %t --emit-assembly | FileCheck %s --check-prefix=LIST
// LIST: ascend910 task list: 3 tasks, 1 streams, 0 events, 0 labels
// LIST: AICore MatMul_Cast_1 <<32>> (t2 float16[32x32x16x16] FRACTAL_NZ) -> t3 float16[32x32x16x16] FRACTAL_NZ

// A list that was edited is verified again.
// RUN: sed 's/offset = 1574400/offset = 1049600/' %t | not ms-opt --emit-assembly 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: two live tensors overlap: MatMul_Cast on stream 0

// CHECK: ms.stage = "ascend", ms.target = {architecture = "ascend910"}
// CHECK: func.func private @main_kernel1_core(%arg0: memref<262144xf16>, %arg1: memref<262144xf16>,
// CHECK: scf.for
// CHECK: linalg.fill {{.*}} -> tensor<64x64xf32>
// CHECK: scf.for
// CHECK: memref.copy
// CHECK: linalg.matmul ins({{.*}} : tensor<64x256xf16>, tensor<256x64xf16>)
// CHECK: arith.truncf
// CHECK: bufferization.materialize_in_destination
func.func @main(%x: tensor<512x512xf16>) -> tensor<512x512xf16> {
  %0 = "ms.matmul"(%x, %x) {batch = 0, depth = 1} : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf16>
  return %0 : tensor<512x512xf16>
}
