// The module's target picks the register tile and the instructions, whatever the host.

// RUN: ms-opt %s --ms-to-cpu | FileCheck %s
// CHECK: ms.stage = "cpu"
// CHECK-COUNT-12: vector.fma {{.*}} : vector<8xf32>
// CHECK-NOT: vector.fma
// CHECK: func.func @main(

// RUN: ms-opt %s --ms-to-cpu --emit-assembly | FileCheck %s --check-prefix=ASM
// ASM-COUNT-12: vfmadd{{.*}}ymm

module attributes {ms.target = {architecture = "x86_64", features = ["avx", "avx2", "fma"], vector_bytes = 32, registers = 16, threads = 1}} {
  func.func @main(%x: tensor<24x64xf32>, %w: tensor<64x64xf32>) -> tensor<24x64xf32> {
    %product = "ms.matmul"(%x, %w) {batch = 0, depth = 1} : (tensor<24x64xf32>, tensor<64x64xf32>) -> tensor<24x64xf32>
    %y = "ms.relu"(%product) : (tensor<24x64xf32>) -> tensor<24x64xf32>
    return %y : tensor<24x64xf32>
  }
}
