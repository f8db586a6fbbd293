// RUN: ms-opt --load-plugin %S/plugins/rules.py --list-passes | FileCheck %s --check-prefix=LIST
// RUN: ms-opt %s --load-plugin %S/plugins/rules.py --log-of-exp | FileCheck %s --check-prefix=ONE
// RUN: ms-opt %s --load-plugin=%S/plugins/rules.py --ms-fuse | FileCheck %s --check-prefix=ALL
// RUN: ms-opt %s --load-plugin %S/plugins/rules.py --ms-autodiff=wrt=1 --ms-simplify \
// RUN:   | FileCheck %s --check-prefix=ONCE
// RUN: not ms-opt %s --log-of-exp 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not ms-opt %s --load-plugin %t.absent.py 2>&1 | FileCheck %s --check-prefix=ABSENT
// RUN: echo "def f(:" > %t.py
// RUN: not ms-opt %s --load-plugin %t.py 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: echo "1 / 0" > %t.py
// RUN: not ms-opt %s --load-plugin %t.py 2>&1 | FileCheck %s --check-prefix=RAISES

// LIST: --log-of-exp Cancel a logarithm against an exponential
// UNKNOWN: ms-opt: error: unknown option or pass 'log-of-exp'
// ABSENT: ms-opt: error: cannot load the plugin '{{.*}}absent.py': no such file
// SYNTAX: ms-opt: error: {{.*}}.py:1: SyntaxError
// RAISES: ms-opt: error: {{.*}}.py:1: ZeroDivisionError: division by zero

// ONE: func.func @f
// ONE-NEXT: "ms.neg"(%arg0)

// ALL: ms.rules = ["log-of-exp", "negate-by-product"]
// ALL-NOT: "ms.{{log|exp|neg}}"
// ALL: "ms.mul"

// The negation in the gradient of the subtraction comes after the rules, and stays.
// ONCE: "ms.neg"
!t = tensor<400xf32>
func.func @f(%x: !t, %y: !t) -> !t {
  %0 = "ms.exp"(%x) : (!t) -> !t
  %1 = "ms.log"(%0) : (!t) -> !t
  %2 = "ms.neg"(%1) : (!t) -> !t
  %3 = "ms.sub"(%2, %y) : (!t, !t) -> !t
  %4 = "ms.mul"(%3, %x) : (!t, !t) -> !t
  return %4 : !t
}
