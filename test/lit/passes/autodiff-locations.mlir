// RUN: ms-opt %s --ms-autodiff=wrt=0 --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "ms.log"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// A backward op points to its forward op.
// CHECK: "ms.log"{{.*}} loc("{{.*}}autodiff-locations.mlir":4:8)
// CHECK: "ms.div"{{.*}} loc("grad"("{{.*}}autodiff-locations.mlir":4:8))
