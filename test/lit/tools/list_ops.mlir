// RUN: ms-opt --list-ops | FileCheck %s

// CHECK: ms.reshape
// CHECK-NEXT: python Reshape(shape)(x)
// CHECK-NEXT: role Rearrangement
// CHECK-NEXT: rules {{.*}}fold, inverse
