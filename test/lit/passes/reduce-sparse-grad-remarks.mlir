// RUN: ms-opt %s --split-input-file --verify-diagnostics --ms-reduce-sparse-grad

// Each function takes a step with the gradient %g.
func.func @whole(%w: tensor<100xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %d: tensor<4xf32>) -> (tensor<100xf32> {ms.updates = 0 : i64}) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<100xf32>} : () -> tensor<100xf32>
  %g = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<100xf32>, tensor<4xi64>, tensor<4xf32>) -> tensor<100xf32>
  // expected-remark @below {{the rows from line 6 become a dense gradient, since 'ms.cumulative' needs all of it}}
  %c = "ms.cumulative"(%g) {axis = 0, reverse = false, kind = "sum"} : (tensor<100xf32>) -> tensor<100xf32>
  %new = "ms.sub"(%w, %c) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  return %new : tensor<100xf32>
}

// -----

func.func @returned(%w: tensor<100xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %d: tensor<4xf32>) -> (tensor<100xf32> {ms.updates = 0 : i64}, tensor<100xf32>) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<100xf32>} : () -> tensor<100xf32>
  // expected-remark @below {{since it is returned}}
  %g = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<100xf32>, tensor<4xi64>, tensor<4xf32>) -> tensor<100xf32>
  %new = "ms.sub"(%w, %g) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  return %new, %g : tensor<100xf32>, tensor<100xf32>
}

// -----

func.func @tied(%w: tensor<100xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %d: tensor<4xf32>, %x: tensor<3x100xf32>) -> (tensor<100xf32> {ms.updates = 0 : i64}) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<100xf32>} : () -> tensor<100xf32>
  %g = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<100xf32>, tensor<4xi64>, tensor<4xf32>) -> tensor<100xf32>
  %dense = "ms.reduce"(%x) {kind = "sum", axes = array<i64: 0>} : (tensor<3x100xf32>) -> tensor<100xf32>
  // expected-remark @below {{since it meets a value that is computed for every row}}
  %sum = "ms.add"(%g, %dense) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  %new = "ms.sub"(%w, %sum) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  return %new : tensor<100xf32>
}

// -----

func.func @many(%w: tensor<100xf32> {ms.parameter = "w"}, %i: tensor<100xi64>, %d: tensor<100xf32>) -> (tensor<100xf32> {ms.updates = 0 : i64}) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<100xf32>} : () -> tensor<100xf32>
  // expected-remark @below {{since they are too large a share of the table}}
  %g = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<100xf32>, tensor<100xi64>, tensor<100xf32>) -> tensor<100xf32>
  %new = "ms.sub"(%w, %g) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  return %new : tensor<100xf32>
}

// -----

func.func @own_counts(%w: tensor<100xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %d: tensor<4xf32>) -> (tensor<100xf32> {ms.updates = 0 : i64}) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<100xf32>} : () -> tensor<100xf32>
  %g = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<100xf32>, tensor<4xi64>, tensor<4xf32>) -> tensor<100xf32>
  // expected-remark @below {{since the ranks may look up different numbers of rows}}
  %sum = "ms.all_reduce"(%g) {kind = "sum", mesh = array<i64: 2>, axes = array<i64: 0>} : (tensor<100xf32>) -> tensor<100xf32>
  %new = "ms.sub"(%w, %sum) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  return %new : tensor<100xf32>
}

// -----

func.func @decay(%w: tensor<100xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %d: tensor<4xf32>) -> (tensor<100xf32> {ms.updates = 0 : i64}) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<100xf32>} : () -> tensor<100xf32>
  %g = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<100xf32>, tensor<4xi64>, tensor<4xf32>) -> tensor<100xf32>
  %squared = "ms.mul"(%w, %w) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  // expected-remark @below {{stay rows, but the update changes all the others too}}
  %new = "ms.sub"(%squared, %g) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  return %new : tensor<100xf32>
}

// -----

func.func @carried(%w: tensor<100xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %d: tensor<4xf32>, %c: tensor<i1>) -> (tensor<100xf32> {ms.updates = 0 : i64}) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<100xf32>} : () -> tensor<100xf32>
  %g = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<100xf32>, tensor<4xi64>, tensor<4xf32>) -> tensor<100xf32>
  // expected-remark @below {{since a loop carries it}}
  %last:2 = scf.while (%go = %c, %x = %g) : (tensor<i1>, tensor<100xf32>) -> (tensor<i1>, tensor<100xf32>) {
    %bit = tensor.extract %go[] : tensor<i1>
    scf.condition(%bit) %go, %x : tensor<i1>, tensor<100xf32>
  } do {
  ^bb0(%go: tensor<i1>, %x: tensor<100xf32>):
    %stop = "ms.xor"(%go, %go) : (tensor<i1>, tensor<i1>) -> tensor<i1>
    %next = "ms.neg"(%x) : (tensor<100xf32>) -> tensor<100xf32>
    scf.yield %stop, %next : tensor<i1>, tensor<100xf32>
  }
  %new = "ms.sub"(%w, %last#1) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  return %new : tensor<100xf32>
}

// -----

func.func @branch(%w: tensor<100xf32> {ms.parameter = "w"}, %i: tensor<4xi64>, %d: tensor<4xf32>, %c: tensor<i1>) -> (tensor<100xf32> {ms.updates = 0 : i64}) {
  %zero = "ms.constant"() {value = dense<0.0> : tensor<100xf32>} : () -> tensor<100xf32>
  // expected-remark @below {{since it leaves a branch or a loop's step}}
  %g = "ms.scatter"(%zero, %i, %d) {kind = "sum"} : (tensor<100xf32>, tensor<4xi64>, tensor<4xf32>) -> tensor<100xf32>
  %bit = tensor.extract %c[] : tensor<i1>
  %either = scf.if %bit -> tensor<100xf32> {
    scf.yield %g : tensor<100xf32>
  } else {
    scf.yield %zero : tensor<100xf32>
  }
  %new = "ms.sub"(%w, %either) : (tensor<100xf32>, tensor<100xf32>) -> tensor<100xf32>
  return %new : tensor<100xf32>
}
