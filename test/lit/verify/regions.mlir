// RUN: ms-opt %s --split-input-file --verify-diagnostics --ms-simplify

!t = tensor<4xf32>
func.func @carried_type(%a: tuple<tensor<i64>, !t>) {
  // expected-error @below {{'ms.scan' op needs a count, and a body that takes the other operands}}
  %0 = "ms.scan"(%a) ({
  ^bb0(%x: !t):
    %1 = builtin.unrealized_conversion_cast to tuple<>
    "ms.yield"(%1) : (tuple<>) -> ()
  }) {carried = 1, sliced = 0} : (tuple<tensor<i64>, !t>) -> tuple<!t>
  return
}

// -----

!t = tensor<4xf32>
func.func @result(%a: tuple<!t>) {
  // expected-error @below {{'ms.recompute' op gives float32[4], not float32[5]}}
  %0 = "ms.recompute"(%a) ({
  ^bb0(%x: !t):
    %1 = builtin.unrealized_conversion_cast %x : !t to tuple<!t>
    "ms.yield"(%1) : (tuple<!t>) -> ()
  }) : (tuple<!t>) -> tuple<tensor<5xf32>>
  return
}

// -----

func.func @no_region(%a: tuple<>) {
  // expected-error @below {{'ms.recompute' op needs 1 regions, got 0}}
  %0 = "ms.recompute"(%a) : (tuple<>) -> tuple<>
  return
}

// -----

func.func @no_yield(%a: tuple<>) {
  // expected-error @below {{'ms.recompute' op needs regions that end in an 'ms.yield' of one tuple}}
  %0 = "ms.recompute"(%a) ({
    %1 = builtin.unrealized_conversion_cast to tuple<>
  }) : (tuple<>) -> tuple<>
  return
}

// -----

func.func @not_closed(%a: tuple<>) {
  // expected-note @below {{required by region isolation constraints}}
  %0 = "ms.recompute"(%a) ({
    // expected-error @below {{using value defined outside the region}}
    "ms.yield"(%a) : (tuple<>) -> ()
  }) : (tuple<>) -> tuple<>
  return
}

// -----

func.func @sequence(%x: tensor<?xf32>) {
  // expected-error @below {{'ms.neg' op needs tensors of static shape}}
  %0 = "ms.neg"(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

!t = tensor<4xf32>
func.func @foreign_op(%c: tensor<i1>, %x: !t) -> !t {
  %bit = tensor.extract %c[] : tensor<i1>
  %0 = scf.if %bit -> !t {
    // expected-error @below {{'arith.negf' is not an op of the ms dialect}}
    %1 = arith.negf %x : !t
    scf.yield %1 : !t
  } else {
    scf.yield %x : !t
  }
  return %0 : !t
}

// -----

func.func @element(%c: tensor<1xi1>) {
  // expected-error @below {{'arith.constant' op needs tensors of static shape, got index}}
  %zero = arith.constant 0 : index
  %bit = tensor.extract %c[%zero] : tensor<1xi1>
  return
}
