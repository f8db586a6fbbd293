// The module's target picks the register tile and the instructions, whatever the host.

// RUN: ms-opt %s --ms-to-cpu | FileCheck %s
// CHECK: ms.stage = "cpu"
// CHECK-COUNT-24: vector.fma {{.*}} : vector<16xf32>
// CHECK-NOT: vector.fma
// CHECK: func.func @main(

// RUN: ms-opt %s --ms-to-cpu --emit-assembly | FileCheck %s --check-prefix=ASM
// ASM-COUNT-24: vfmadd{{.*}}zmm

module attributes {ms.target = {architecture = "x86_64", features = ["avx", "avx2", "fma", "avx512f", "avx512vl"], vector_bytes = 64, registers = 32, threads = 1}} {
  func.func @main(%x: tensor<24x64xf32>, %w: tensor<64x64xf32>) -> tensor<24x64xf32> {
    %product = "ms.matmul"(%x, %w) {batch = 0, depth = 1} : (tensor<24x64xf32>, tensor<64x64xf32>) -> tensor<24x64xf32>
    %y = "ms.relu"(%product) : (tensor<24x64xf32>) -> tensor<24x64xf32>
    return %y : tensor<24x64xf32>
  }
}
