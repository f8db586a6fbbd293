// RUN: ms-opt %s --ms-autodiff=wrt=0 --ms-simplify | FileCheck %s

!f = tensor<f32>

// The pullback is a branch on the same condition, which recomputes what it needs.
// CHECK-LABEL: @branch(
// CHECK: scf.if
// CHECK-NEXT: "ms.sin"(%arg0)
// CHECK: scf.if
// CHECK-NEXT: "ms.cos"(%arg0)
// CHECK: } else {
// CHECK-NEXT: "ms.constant"() {value = dense<0.000000e+00>
// CHECK-NOT: scf.if
// CHECK: return
func.func @branch(%x: !f, %y: !f, %c: tensor<i1>) -> !f {
  %bit = tensor.extract %c[] : tensor<i1>
  %0 = scf.if %bit -> !f {
    %1 = "ms.sin"(%x) : (!f) -> !f
    scf.yield %1 : !f
  } else {
    scf.yield %y : !f
  }
  return %0 : !f
}

// The loop counts its steps, a scan records them, and another runs them backward.
// CHECK-LABEL: @loop(
// CHECK: scf.while {{.*}} -> (tensor<i1>, tensor<f32>, tensor<i64>)
// CHECK-NOT: scf.while
// CHECK: "ms.scan"
// CHECK: "ms.sin"
// CHECK: {carried = 1 : i64, sliced = 0 : i64} : {{.*}} -> tuple<tensor<f32>, tensor<?xf32>>
// CHECK: "ms.scan"
// CHECK-NOT: "ms.sin"
// CHECK: "ms.cos"
// CHECK: {backward = true, carried = 1 : i64, sliced = 1 : i64}
// CHECK-NOT: "ms.scan"
func.func @loop(%x: !f, %y: !f) -> !f {
  %0 = scf.while (%a = %x) : (!f) -> !f {
    %going = "ms.compare"(%y, %a) {predicate = "lt"} : (!f, !f) -> tensor<i1>
    %bit = tensor.extract %going[] : tensor<i1>
    scf.condition(%bit) %a : !f
  } do {
  ^bb0(%a: !f):
    %next = "ms.sin"(%a) : (!f) -> !f
    scf.yield %next : !f
  }
  return %0 : !f
}
