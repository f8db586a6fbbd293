// RUN: ms-opt %s --ms-vmap | FileCheck %s

!f = tensor<f32>
!v = tensor<4xf32>

// The gradient under the map is expanded with it, and the one over it is left.
// CHECK-LABEL: @between_gradients(
// CHECK-NOT: "ms.example"
// CHECK-NOT: "ms.grad"
// CHECK: "ms.cos"(%{{.*}}) : (tensor<4xf32>)
// CHECK-NOT: "ms.vmap"
// CHECK: "ms.grad"
func.func @between_gradients(%xs: !v, %dy: !f) -> !v {
  %x = "ms.example"(%xs) : (!v) -> !f
  %w = "ms.watch"(%x) : (!f) -> !f
  %y = "ms.sin"(%w) : (!f) -> !f
  %0 = builtin.unrealized_conversion_cast %y, %dy, %w : !f, !f, !f to tuple<!f, !f, !f>
  %1 = "ms.grad"(%0) {outputs = 1} : (tuple<!f, !f, !f>) -> tuple<!f>
  %dx = builtin.unrealized_conversion_cast %1 : tuple<!f> to !f
  %2 = builtin.unrealized_conversion_cast %dx, %x : !f, !f to tuple<!f, !f>
  %3 = "ms.vmap"(%2) {outputs = 1, size = 4} : (tuple<!f, !f>) -> tuple<!v>
  %dxs = builtin.unrealized_conversion_cast %3 : tuple<!v> to !v
  %4 = builtin.unrealized_conversion_cast %dxs, %xs, %xs : !v, !v, !v to tuple<!v, !v, !v>
  %5 = "ms.grad"(%4) {outputs = 1} : (tuple<!v, !v, !v>) -> tuple<!v>
  %second = builtin.unrealized_conversion_cast %5 : tuple<!v> to !v
  return %second : !v
}
