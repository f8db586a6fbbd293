// RUN: ms-opt %s --ms-autodiff | FileCheck %s
// RUN: ms-opt %s --ms-autodiff --cse --canonicalize --ms-autodiff --emit-bytecode | ms-opt \
// RUN:   | FileCheck %s

!t = tensor<4xf32>

// A condition that is computed ahead of the body becomes the first carried value.
// CHECK-LABEL: func.func @halve(
// CHECK: %[[FIRST:.*]] = "ms.compare"
// CHECK: scf.while (%[[GOING:[a-z0-9]+]] = %[[FIRST]], %[[X:[a-z0-9]+]] = %arg0)
// CHECK-NEXT: %[[BIT:.*]] = tensor.extract %[[GOING]][]
// CHECK-NEXT: scf.condition(%[[BIT]]) %[[GOING]], %[[X]]
// CHECK: scf.if
// CHECK-NEXT: "ms.mul"(%{{.*}}, %arg1)
// CHECK: "ms.compare"
// CHECK-NEXT: scf.yield
func.func @halve(%x: tensor<f32>, %y: tensor<f32>, %c: tensor<i1>) -> tensor<f32> {
  %0 = scf.while (%a = %x) : (tensor<f32>) -> tensor<f32> {
    %going = "ms.compare"(%y, %a) {predicate = "lt"} : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %bit = tensor.extract %going[] : tensor<i1>
    scf.condition(%bit) %a : tensor<f32>
  } do {
  ^bb0(%a: tensor<f32>):
    %bit = tensor.extract %c[] : tensor<i1>
    %next = scf.if %bit -> tensor<f32> {
      %1 = "ms.mul"(%a, %y) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      scf.yield %1 : tensor<f32>
    } else {
      scf.yield %y : tensor<f32>
    }
    scf.yield %next : tensor<f32>
  }
  return %0 : tensor<f32>
}

// CHECK-LABEL: func.func @sequence(
// CHECK: "ms.scan"
// CHECK: "ms.yield"
// CHECK-NEXT: {carried = 0 : i64, sliced = 0 : i64} : {{.*}} -> tuple<tensor<?x4xf32>>
// CHECK: "ms.add"
// CHECK: {backward = true, carried = 1 : i64, sliced = 1 : i64}
func.func @sequence(%n: tensor<i64>, %x: !t) -> !t {
  %0 = builtin.unrealized_conversion_cast %n, %x : tensor<i64>, !t to tuple<tensor<i64>, !t>
  %1 = "ms.scan"(%0) ({
  ^bb0(%a: !t):
    %b = "ms.neg"(%a) : (!t) -> !t
    %out = builtin.unrealized_conversion_cast %b : !t to tuple<!t>
    "ms.yield"(%out) : (tuple<!t>) -> ()
  }) {carried = 0, sliced = 0} : (tuple<tensor<i64>, !t>) -> tuple<tensor<?x4xf32>>
  %2 = builtin.unrealized_conversion_cast %1 : tuple<tensor<?x4xf32>> to tensor<?x4xf32>
  %3 = builtin.unrealized_conversion_cast %n, %x, %2
    : tensor<i64>, !t, tensor<?x4xf32> to tuple<tensor<i64>, !t, tensor<?x4xf32>>
  %4 = "ms.scan"(%3) ({
  ^bb0(%total: !t, %a: !t):
    %b = "ms.add"(%total, %a) : (!t, !t) -> !t
    %out = builtin.unrealized_conversion_cast %b : !t to tuple<!t>
    "ms.yield"(%out) : (tuple<!t>) -> ()
  }) {carried = 1, sliced = 1, backward = true} : (tuple<tensor<i64>, !t, tensor<?x4xf32>>) -> tuple<!t>
  %5 = builtin.unrealized_conversion_cast %4 : tuple<!t> to !t
  return %5 : !t
}
