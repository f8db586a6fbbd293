// RUN: ms-opt %s --split-input-file --verify-diagnostics

"ascend.model"() ({
  // expected-error @+1 {{knows the spaces}}
  %a = "ascend.buffer"() {space = "heap", type = tensor<4xf32>} : () -> !ascend.address
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  // expected-error @+1 {{needs a value if it is a constant}}
  %a = "ascend.buffer"() {space = "constant", type = tensor<4xf32>} : () -> !ascend.address
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  %a = "ascend.buffer"() {space = "arena", type = tensor<4xf32>} : () -> !ascend.address
  %b = "ascend.buffer"() {space = "arena", type = tensor<5xf32>} : () -> !ascend.address
  // expected-error @+1 {{cannot copy float32[4] to float32[5]}}
  "ascend.memcpy_async"(%a, %b) {inputs = 1} : (!ascend.address, !ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  %a = "ascend.buffer"() {space = "arena", type = tensor<4xf32>} : () -> !ascend.address
  // expected-error @+1 {{needs 1 output(s), got 0}}
  "ascend.memcpy_async"(%a) {inputs = 1} : (!ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  %w = "ascend.buffer"() {space = "weight", type = tensor<4xf32>} : () -> !ascend.address
  // expected-error @+1 {{writes to a weight that is not updated}}
  "ascend.atomic_addr_clean"(%w) {} : (!ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  %a = "ascend.buffer"() {space = "arena", type = tensor<4xf32>} : () -> !ascend.address
  // expected-error @+1 {{knows the units AICore, AICPU, Host}}
  "ascend.kernel"(%a) {callee = @k, title = "K", unit = "GPU"} : (!ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  %a = "ascend.buffer"() {space = "arena", type = tensor<4xf32>} : () -> !ascend.address
  // expected-error @+1 {{names no kernel of the module}}
  "ascend.kernel"(%a) {callee = @k, title = "K", unit = "AICore"} : (!ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

func.func private @k(%x: tensor<5xf32>) -> tensor<5xf32> {
  return %x : tensor<5xf32>
}
"ascend.model"() ({
  %a = "ascend.buffer"() {space = "arena", type = tensor<4xf32>} : () -> !ascend.address
  // expected-error @+1 {{needs buffers of the sizes that its kernel takes and gives}}
  "ascend.kernel"(%a, %a) {callee = @k, inputs = 1, title = "K", unit = "AICore"} : (!ascend.address, !ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  %a = "ascend.buffer"() {space = "arena", type = tensor<4xf32>} : () -> !ascend.address
  "ascend.label_set"() {id = 0} : () -> ()
  // expected-error @+1 {{needs buffers of int32[], got float32[4]}}
  "ascend.label_switch"(%a) {inputs = 1, labels = array<i64: 0>} : (!ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  %a = "ascend.buffer"() {space = "arena", type = tensor<4xf32>} : () -> !ascend.address
  // expected-error @+1 {{needs buffers of float32[8]}}
  "ascend.npu_alloc_float_status"(%a) {} : (!ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  %a = "ascend.buffer"() {space = "arena", type = tensor<4xf32>} : () -> !ascend.address
  // expected-error @+1 {{needs its outputs and 4 guards}}
  "ascend.hccl"(%a, %a) {inputs = 1, title = "H", payload = "", specs = []} : (!ascend.address, !ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  %a = "ascend.buffer"() {space = "arena", type = tensor<4xf32>} : () -> !ascend.address
  // expected-error @+1 {{needs buffers of the space 'batch'}}
  "ascend.get_next"(%a) {} : (!ascend.address) -> ()
}) {function = "main"} : () -> ()

// -----

"ascend.model"() ({
  // expected-error @+1 {{has no attribute 'label'}}
  "ascend.label_set"() {id = 0, label = 1} : () -> ()
}) {function = "main"} : () -> ()

// -----

// expected-error @+1 {{jumps to the unset label 3}}
"ascend.model"() ({
  "ascend.label_goto"() {id = 3} : () -> ()
}) {function = "main"} : () -> ()

// -----

// expected-error @+1 {{sets label 0 twice}}
"ascend.model"() ({
  "ascend.label_set"() {id = 0} : () -> ()
  "ascend.label_set"() {id = 0} : () -> ()
}) {function = "main"} : () -> ()

// -----

// expected-error @+1 {{needs one send and one recv of event 0}}
"ascend.model"() ({
  "ascend.send"() {id = 0} : () -> ()
}) {function = "main"} : () -> ()

// -----

// expected-error @+1 {{has no stream 1}}
"ascend.model"() ({
  "ascend.label_set"() {id = 0, stream = 1} : () -> ()
}) {function = "main", streams = ["compute"]} : () -> ()

// -----

// expected-error @+1 {{must be in an 'ascend.model'}}
"ascend.send"() {id = 0} : () -> ()

// -----

func.func @main(%x: tensor<2x20x3x3xf16>) -> tensor<2x1x3x3x16xf16> {
  // expected-error @+1 {{gives float16[2, 2, 3, 3, 16]}}
  %0 = "ascend.trans_data"(%x) {source = "ND", target = "NC1HWC0", logical = array<i64: 2, 20, 3, 3>} : (tensor<2x20x3x3xf16>) -> tensor<2x1x3x3x16xf16>
  return %0 : tensor<2x1x3x3x16xf16>
}

// -----

func.func @main(%x: tensor<1x1x16x16xf32>) -> tensor<1x1x16x16xf32> {
  // expected-error @+1 {{does not support float32}}
  %0 = "ascend.matmul"(%x, %x) : (tensor<1x1x16x16xf32>, tensor<1x1x16x16xf32>) -> tensor<1x1x16x16xf32>
  return %0 : tensor<1x1x16x16xf32>
}

// -----

func.func @main(%x: tensor<2x1x16x16xf16>) -> tensor<2x1x16x16xf32> {
  // expected-error @+1 {{needs equal batches and depths}}
  %0 = "ascend.matmul"(%x, %x) : (tensor<2x1x16x16xf16>, tensor<2x1x16x16xf16>) -> tensor<2x1x16x16xf32>
  return %0 : tensor<2x1x16x16xf32>
}
