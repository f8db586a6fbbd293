// RUN: ms-opt %s --ms-search-strategy="devices=8 search=data_parallel" | FileCheck %s --check-prefix=DATA
// RUN: ms-opt %s --ms-search-strategy="devices=8 full-batch" | FileCheck %s --check-prefix=WIDE
// RUN: ms-opt %s --ms-search-strategy="devices=8 full-batch search=dynamic_programming report=%t.txt" \
// RUN:   | FileCheck %s --check-prefix=WIDE
// RUN: FileCheck %s --check-prefix=REPORT --input-file %t.txt

// DATA: ms.parallel = {devices = 8 : i64, search = "data_parallel"}
// DATA: %arg0: tensor<16x1024xf32> {ms.layout = {{\[}}[0, 1, 2], []]}
// DATA: "ms.matmul"{{.*}}ms.strategy = {{\[}}[8, 1], [1, 1]]
// DATA: "ms.relu"{{.*}}ms.strategy = {{\[}}[8, 1]]
// DATA: "ms.matmul"{{.*}}ms.strategy = {{\[}}[8, 1], [1, 1]]

// The weights are far larger than the batch, so they are split: by columns, and then by rows.
// WIDE: %arg1: tensor<1024x4096xf32> {ms.layout = {{\[}}[], [0, 1, 2]], ms.parameter = "up"}
// WIDE-SAME: %arg2: tensor<4096x1024xf32> {ms.layout = {{\[}}[0, 1, 2], []], ms.parameter = "down"}
// WIDE: "ms.matmul"{{.*}}ms.strategy = {{\[}}[1, 1], [1, 8]]
// WIDE: "ms.relu"{{.*}}ms.strategy = {{\[}}[1, 8]]
// WIDE: "ms.matmul"{{.*}}ms.strategy = {{\[}}[1, 8], [8, 1]]

// REPORT: 8 devices, dynamic_programming: 112.0 KiB moved
// REPORT: up {{ *}}(1,8) {{ *}}0 B {{ *}}4.0 MiB
func.func @main(%x: tensor<16x1024xf32>, %up: tensor<1024x4096xf32> {ms.parameter = "up"},
                %down: tensor<4096x1024xf32> {ms.parameter = "down"})
    -> (tensor<16x1024xf32>, tensor<1024x4096xf32> {ms.updates = 1}, tensor<4096x1024xf32> {ms.updates = 2}) {
  %0 = "ms.matmul"(%x, %up) {batch = 0, depth = 1} : (tensor<16x1024xf32>, tensor<1024x4096xf32>) -> tensor<16x4096xf32>
  %1 = "ms.relu"(%0) : (tensor<16x4096xf32>) -> tensor<16x4096xf32>
  %2 = "ms.matmul"(%1, %down) {batch = 0, depth = 1} : (tensor<16x4096xf32>, tensor<4096x1024xf32>) -> tensor<16x1024xf32>
  %one = "ms.constant"() {value = dense<1.0> : tensor<16x1024xf32>} : () -> tensor<16x1024xf32>
  %3 = builtin.unrealized_conversion_cast %2, %one, %up, %down : tensor<16x1024xf32>, tensor<16x1024xf32>, tensor<1024x4096xf32>, tensor<4096x1024xf32> to tuple<tensor<16x1024xf32>, tensor<16x1024xf32>, tensor<1024x4096xf32>, tensor<4096x1024xf32>>
  %4 = "ms.grad"(%3) {outputs = 1} : (tuple<tensor<16x1024xf32>, tensor<16x1024xf32>, tensor<1024x4096xf32>, tensor<4096x1024xf32>>) -> tuple<tensor<1024x4096xf32>, tensor<4096x1024xf32>>
  %5:2 = builtin.unrealized_conversion_cast %4 : tuple<tensor<1024x4096xf32>, tensor<4096x1024xf32>> to tensor<1024x4096xf32>, tensor<4096x1024xf32>
  %6 = "ms.sub"(%up, %5#0) : (tensor<1024x4096xf32>, tensor<1024x4096xf32>) -> tensor<1024x4096xf32>
  %7 = "ms.sub"(%down, %5#1) : (tensor<4096x1024xf32>, tensor<4096x1024xf32>) -> tensor<4096x1024xf32>
  return %2, %6, %7 : tensor<16x1024xf32>, tensor<1024x4096xf32>, tensor<4096x1024xf32>
}
