// RUN: ms-opt %s --ms-vmap="over=0 size=8" | FileCheck %s

// RUN: not ms-opt %s --ms-vmap=over=0 2>&1 | FileCheck %s --check-prefix=SIZE
// SIZE: error: needs both options, as in 'over=0,2 size=8'

!f = tensor<f32>

// Shared weights make one large product.
// CHECK-LABEL: @dense(%arg0: tensor<8x3xf32>, %arg1: tensor<3x5xf32>) -> tensor<8x5xf32>
// CHECK-NEXT: %0 = "ms.matmul"(%arg0, %arg1) {batch = 0 : i64, depth = 1 : i64}
// CHECK-NEXT: %1 = "ms.relu"(%0)
// CHECK-NEXT: return %1
func.func @dense(%x: tensor<3xf32>, %w: tensor<3x5xf32>) -> tensor<5xf32> {
  %0 = "ms.matmul"(%x, %w) {batch = 0, depth = 1} : (tensor<3xf32>, tensor<3x5xf32>) -> tensor<5xf32>
  %1 = "ms.relu"(%0) : (tensor<5xf32>) -> tensor<5xf32>
  return %1 : tensor<5xf32>
}

// CHECK-LABEL: @shared_condition(
// CHECK-NOT: "ms.scan"
// CHECK: scf.if
// CHECK-NEXT: "ms.log"(%arg0) : (tensor<8xf32>)
func.func @shared_condition(%x: !f, %c: tensor<i1>) -> !f {
  %bit = tensor.extract %c[] : tensor<i1>
  %0 = scf.if %bit -> !f {
    %1 = "ms.log"(%x) : (!f) -> !f
    scf.yield %1 : !f
  } else {
    scf.yield %x : !f
  }
  return %0 : !f
}

// CHECK-LABEL: @own_condition(
// CHECK: "ms.scan"
// CHECK: scf.if
// CHECK-NEXT: "ms.log"(%{{.*}}) : (tensor<f32>)
// CHECK: {carried = 0 : i64, length = 8 : i64, sliced = 1 : i64}
func.func @own_condition(%c: tensor<i1>, %x: !f) -> !f {
  %bit = tensor.extract %c[] : tensor<i1>
  %0 = scf.if %bit -> !f {
    %1 = "ms.log"(%x) : (!f) -> !f
    scf.yield %1 : !f
  } else {
    scf.yield %x : !f
  }
  return %0 : !f
}
