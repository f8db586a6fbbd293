// Two dense layers with a scale of the columns, a relu and a residual between them.

// RUN: ms-opt %s --ms-lower-fake-quant | FileCheck %s --check-prefix=FLOAT
// FLOAT-NOT: {{ms.fake_quant|i8>}}
// FLOAT: "ms.floor"{{.*}} -> tensor<5x16xf32>
// FLOAT-NOT: {{ms.fake_quant|i8>}}
// FLOAT: "ms.matmul"
// FLOAT-NOT: {{ms.fake_quant|i8>}}
// FLOAT: "ms.matmul"

// The rounding of a layer's result joins its kernel.
// RUN: ms-opt %s --ms-lower-fake-quant=mode=float --ms-fuse | FileCheck %s --check-prefix=FUSED
// FUSED: "ms.matmul"
// FUSED-NOT: func.func
// FUSED: "ms.floor"

// RUN: ms-opt %s --ms-lower-fake-quant=mode=integer --verify-diagnostics | FileCheck %s --check-prefix=INT
// INT: module attributes {ms.integer
// INT: %[[X:.*]] = "ms.requantize"{{.*}} -> tensor<5x16xui8>
// INT: %[[SUMS:.*]] = "ms.integer_matmul"(%[[X]], %{{.*}} : (tensor<5x16xui8>, tensor<16x16xi8>) -> tensor<5x16xi32>
// INT: %[[SKIP:.*]] = "ms.dequantize"(%[[X]],
// INT-NOT: ms.relu
// INT: %[[H:.*]] = "ms.requantize"(%[[SUMS]], %{{[0-9]+}}, %[[SKIP]], {{.*}} -> tensor<5x16xui8>
// The second layer's weights have a zero point, which multiplies the sums of the rows.
// INT: "ms.integer_matmul"(%[[H]], %{{.*}} -> tensor<5x1xi32>
// INT: "ms.integer_matmul"(%[[H]], %{{.*}} -> tensor<5x16xi32>
// INT: "ms.dequantize"

// RUN: not ms-opt %s --ms-lower-fake-quant=mode=int4 2>&1 | FileCheck %s --check-prefix=MODE
// MODE: error: needs 'float' or 'integer' as the mode, got 'int4'
// RUN: not ms-opt %s --ms-fuse --ms-lower-fake-quant=mode=integer 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: error: cannot lower to integers once kernels are formed

!x = tensor<5x16xf32>
!w = tensor<16x16xf32>
!c = tensor<16xf32>
!s = tensor<f32>
func.func @main(%x: !x, %w: !w {ms.parameter = "w"}, %gamma: !c {ms.parameter = "gamma"},
                %low: !s {ms.parameter = "low"}, %high: !s {ms.parameter = "high"},
                %lows: !c {ms.parameter = "lows"}, %highs: !c {ms.parameter = "highs"}) -> !x {
  %xq = "ms.fake_quant"(%x, %low, %high) : (!x, !s, !s) -> !x
  %wq = "ms.fake_quant"(%w, %lows, %highs) {axes = array<i64: 1>, symmetric = true} : (!w, !c, !c) -> !w
  %product = "ms.matmul"(%xq, %wq) {batch = 0, depth = 1} : (!x, !w) -> !x
  %scales = "ms.broadcast"(%gamma) {axes = array<i64: 1>} : (!c) -> !x
  %scaled = "ms.mul"(%product, %scales) : (!x, !x) -> !x
  %sum = "ms.add"(%scaled, %xq) : (!x, !x) -> !x
  %h = "ms.relu"(%sum) : (!x) -> !x
  %hq = "ms.fake_quant"(%h, %low, %high) : (!x, !s, !s) -> !x
  %vq = "ms.fake_quant"(%w, %low, %high) : (!w, !s, !s) -> !w
  %y = "ms.matmul"(%hq, %vq) {batch = 0, depth = 1} : (!x, !w) -> !x
  return %y : !x
}
