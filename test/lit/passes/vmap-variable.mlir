// RUN: ms-opt %s --ms-vmap="over=0 size=3" | FileCheck %s

!t = tensor<4xf32>

// A mapped argument may be the variable of a gradient.
// CHECK: %[[Y:.*]] = "ms.exp"(%{{.*}}) : (tensor<3x4xf32>)
// CHECK: %[[DX:.*]] = "ms.mul"(%{{.*}}, %[[Y]])
// CHECK-NEXT: return %[[DX]]
func.func @main(%x: !t, %dy: !t) -> !t {
  %y = "ms.exp"(%x) : (!t) -> !t
  %0 = builtin.unrealized_conversion_cast %y, %dy, %x : !t, !t, !t to tuple<!t, !t, !t>
  %1 = "ms.grad"(%0) {outputs = 1} : (tuple<!t, !t, !t>) -> tuple<!t>
  %2 = builtin.unrealized_conversion_cast %1 : tuple<!t> to !t
  return %2 : !t
}
