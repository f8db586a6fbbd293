// RUN: ms-opt %s --ms-to-cpu --split-input-file --verify-diagnostics

func.func @unwatched_variable(%x: tensor<4xf32>) -> tensor<4xf32> {
  %h = "ms.neg"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %y = "ms.exp"(%h) : (tensor<4xf32>) -> tensor<4xf32>
  %operands = builtin.unrealized_conversion_cast %y, %x, %h : tensor<4xf32>, tensor<4xf32>, tensor<4xf32> to tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>
  // expected-error @below {{a variable must be an argument or an 'ms.watch'}}
  %gradients = "ms.grad"(%operands) {outputs = 1} : (tuple<tensor<4xf32>, tensor<4xf32>, tensor<4xf32>>) -> tuple<tensor<4xf32>>
  %dh = builtin.unrealized_conversion_cast %gradients : tuple<tensor<4xf32>> to tensor<4xf32>
  return %dh : tensor<4xf32>
}

// -----

func.func @foreign_op(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'arith.negf' is not an op of the ms dialect}}
  %y = arith.negf %x : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// expected-error @below {{function 'dynamic' needs tensors of static shape}}
func.func @dynamic(%x: tensor<?xf32>) {
  return
}

// -----

// expected-error @below {{function 'missing_weight' has no argument 1 to update}}
func.func @missing_weight(%x: tensor<4xf32>) -> (tensor<4xf32> {ms.updates = 1}) {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{cannot update an argument of float32[5] with float32[4]}}
func.func @resized_weight(%x: tensor<4xf32>, %w: tensor<5xf32>) -> (tensor<4xf32> {ms.updates = 1}) {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{function 'twice' updates an argument twice}}
func.func @twice(%x: tensor<4xf32>) -> (tensor<4xf32> {ms.updates = 0}, tensor<4xf32> {ms.updates = 0}) {
  return %x, %x : tensor<4xf32>, tensor<4xf32>
}

// -----

// expected-error @below {{ms.target needs vectors of 16, 32 or 64 bytes}}
module attributes {ms.target = {architecture = "x86_64", features = [], vector_bytes = 24, registers = 16, threads = 1}} {
}
