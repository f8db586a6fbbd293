// RUN: ms-opt %S/search-strategy.mlir --ms-search-strategy="devices=8 full-batch" --ms-partition \
// RUN:   | FileCheck %s --check-prefix=WIDE
// RUN: ms-opt %S/search-strategy.mlir --ms-partition="devices=8 search=data_parallel buckets=1" \
// RUN:   | FileCheck %s --check-prefix=DATA
// RUN: ms-opt %S/search-strategy.mlir --ms-partition="devices=8 search=data_parallel parallel-optimizer" \
// RUN:   | FileCheck %s --check-prefix=SPREAD
// RUN: ms-opt %S/search-strategy.mlir --ms-search-strategy="devices=8 search=data_parallel" --ms-fuse \
// RUN:   | FileCheck %s --check-prefix=OVERLAP
// RUN: ms-opt %s --ms-partition="devices=8 search=sharding_propagation" | FileCheck %s

// WIDE: ms.ranks = 8
// WIDE: @main(%arg0: tensor<16x1024xf32>, %arg1: tensor<1024x512xf32> {{.*}}, %arg2: tensor<512x1024xf32>
// WIDE: "ms.relu"({{.*}}) : (tensor<16x512xf32>)
// WIDE: "ms.all_reduce"{{.*}}axes = array<i64: 0, 1, 2>{{.*}} -> tensor<16x1024xf32>
// WIDE-NOT: "ms.all_

// DATA: @main(%arg0: tensor<2x1024xf32>, %arg1: tensor<1024x4096xf32>
// DATA: "ms.all_reduce"{{.*}}bucket = 2{{.*}} -> tensor<4096x1024xf32>
// DATA: "ms.all_reduce"{{.*}}bucket = 1{{.*}} -> tensor<1024x4096xf32>

// SPREAD: @main(%arg0: tensor<2x1024xf32>, %arg1: tensor<128x4096xf32> {{.*}}, %arg2: tensor<512x1024xf32>
// SPREAD: "ms.all_gather"(%arg1){{.*}} -> tensor<1024x4096xf32>
// SPREAD: "ms.reduce_scatter"{{.*}} -> tensor<128x4096xf32>
// SPREAD: "ms.sub"{{.*}} -> tensor<128x4096xf32>

// The second layer's gradient is on its way while the first layer's is computed.
// OVERLAP: func.func @main
// OVERLAP: "ms.host_call"{{.*}}start{{.*}}float32[4096, 1024]
// OVERLAP: call @main_kernel{{.*}} -> tensor<1024x4096xf32>
// OVERLAP: "ms.host_call"{{.*}}start{{.*}}float32[1024, 4096]
// OVERLAP: "ms.host_call"{{.*}}wait

// A strategy written on an op spreads to its neighbours, through the reshape too.
// CHECK: @given(%arg0: tensor<8x7x4xf32>, %arg1: tensor<28x16xf32>
// CHECK: "ms.all_gather"{{.*}}axes = array<i64: 1, 2>
// CHECK: "ms.matmul"{{.*}} : (tensor<32x28xf32>, tensor<28x16xf32>) -> tensor<32x16xf32>
// CHECK: "ms.all_to_all"{{.*}} -> tensor<8x64xf32>
func.func @given(%x: tensor<64x7x4xf32>, %w: tensor<28x64xf32> {ms.parameter = "w"}) -> tensor<64x64xf32> {
  %0 = "ms.reshape"(%x) : (tensor<64x7x4xf32>) -> tensor<64x28xf32>
  %1 = "ms.matmul"(%0, %w) {batch = 0, depth = 1, ms.strategy = [[2, 1], [1, 4]]} : (tensor<64x28xf32>, tensor<28x64xf32>) -> tensor<64x64xf32>
  return %1 : tensor<64x64xf32>
}
