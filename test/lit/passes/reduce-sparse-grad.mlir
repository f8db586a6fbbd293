// RUN: ms-opt %s --split-input-file --verify-diagnostics --ms-reduce-sparse-grad | FileCheck %s
// RUN: ms-opt %s --split-input-file --ms-autodiff | FileCheck %s --check-prefix=BEFORE
// RUN: ms-opt %s --split-input-file --ms-reduce-sparse-grad | ms-opt --split-input-file --ms-fuse \
// RUN:   | FileCheck %s --check-prefix=FUSED

// Two lookups and a step of descent.
// BEFORE: "ms.scatter"({{.*}} -> tensor<1000x8xf32>
// CHECK-LABEL: @descent
// CHECK-NOT: tensor<1000x8xf32>{{$}}
// CHECK: [[ROWS:%.+]] = "ms.rows"({{.*}} -> !ms.row_tensor<8 : i64, tensor<1000x8xf32>>
// CHECK-NEXT: "ms.merged_values"([[ROWS]])
// CHECK-NEXT: "ms.merged_indices"([[ROWS]])
// CHECK-NOT: -> tensor<1000x8xf32>
// CHECK: "ms.put_rows"
// CHECK-NOT: "ms.
// CHECK: return
// FUSED: "ms.range_sum"
// FUSED-NOT: func.func
// FUSED: "ms.put_rows"
// FUSED: buffers = {{\[\[}}"argument", 0]], in_place = true
func.func @descent(%w: tensor<1000x8xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %j: tensor<4xi64>) -> (tensor<1000x8xf32> {ms.updates = 0 : i64}) {
  %a = "ms.gather"(%w, %i) : (tensor<1000x8xf32>, tensor<4xi64>) -> tensor<4x8xf32>
  %b = "ms.gather"(%w, %j) : (tensor<1000x8xf32>, tensor<4xi64>) -> tensor<4x8xf32>
  %y = "ms.mul"(%a, %b) : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %in = builtin.unrealized_conversion_cast %y, %y, %w : tensor<4x8xf32>, tensor<4x8xf32>, tensor<1000x8xf32> to tuple<tensor<4x8xf32>, tensor<4x8xf32>, tensor<1000x8xf32>>
  %out = "ms.grad"(%in) {outputs = 1} : (tuple<tensor<4x8xf32>, tensor<4x8xf32>, tensor<1000x8xf32>>) -> tuple<tensor<1000x8xf32>>
  %g = builtin.unrealized_conversion_cast %out : tuple<tensor<1000x8xf32>> to tensor<1000x8xf32>
  %rate = "ms.constant"() {value = dense<0.1> : tensor<1000x8xf32>} : () -> tensor<1000x8xf32>
  %step = "ms.mul"(%g, %rate) : (tensor<1000x8xf32>, tensor<1000x8xf32>) -> tensor<1000x8xf32>
  %new = "ms.sub"(%w, %step) : (tensor<1000x8xf32>, tensor<1000x8xf32>) -> tensor<1000x8xf32>
  return %new : tensor<1000x8xf32>
}

// -----

// The norm and the update share one merge. The other rows move only if the factor is not finite.
// CHECK-LABEL: @clipped
// CHECK: "ms.merged_values"
// CHECK-NOT: "ms.merged_values"
// CHECK: "ms.reduce"({{.*}} : (tensor<4x8xf32>) -> tensor<f32>
// CHECK: scf.if
// CHECK-NEXT: scf.yield %arg0
// CHECK: "ms.put_rows"
func.func @clipped(%w: tensor<1000x8xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %d: tensor<4x8xf32>) -> (tensor<1000x8xf32> {ms.updates = 0 : i64}) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<1000x8xf32>} : () -> tensor<1000x8xf32>
  %g = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<1000x8xf32>, tensor<4xi64>, tensor<4x8xf32>) -> tensor<1000x8xf32>
  %squares = "ms.mul"(%g, %g) : (tensor<1000x8xf32>, tensor<1000x8xf32>) -> tensor<1000x8xf32>
  %sum = "ms.reduce"(%squares) {kind = "sum", axes = array<i64: 0, 1>} : (tensor<1000x8xf32>) -> tensor<f32>
  %norm = "ms.sqrt"(%sum) : (tensor<f32>) -> tensor<f32>
  %spread = "ms.broadcast"(%norm) {axes = array<i64>} : (tensor<f32>) -> tensor<1000x8xf32>
  %step = "ms.div"(%g, %spread) : (tensor<1000x8xf32>, tensor<1000x8xf32>) -> tensor<1000x8xf32>
  %new = "ms.sub"(%w, %step) : (tensor<1000x8xf32>, tensor<1000x8xf32>) -> tensor<1000x8xf32>
  return %new : tensor<1000x8xf32>
}

// -----

// The ranks of one partitioned program gather rows, where they would have summed tables.
// CHECK-LABEL: @on_ranks
// CHECK: "ms.all_gather"({{.*}} -> tensor<8xi64>
// CHECK: "ms.all_gather"({{.*}} -> tensor<8x8xf32>
// CHECK-NOT: "ms.all_reduce"
// CHECK: "ms.put_rows"
module attributes {ms.ranks = 2} {
  func.func @on_ranks(%w: tensor<1000x8xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %d: tensor<4x8xf32>) -> (tensor<1000x8xf32> {ms.updates = 0 : i64}) {
    %zero = "ms.constant"() {value = dense<0.0> : tensor<1000x8xf32>} : () -> tensor<1000x8xf32>
    %own = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<1000x8xf32>, tensor<4xi64>, tensor<4x8xf32>) -> tensor<1000x8xf32>
    %g = "ms.all_reduce"(%own) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>} : (tensor<1000x8xf32>) -> tensor<1000x8xf32>
    %new = "ms.sub"(%w, %g) : (tensor<1000x8xf32>, tensor<1000x8xf32>) -> tensor<1000x8xf32>
    return %new : tensor<1000x8xf32>
  }
}
