// The built-in host functions, which sporec_runtime/host.py describes.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "tensor.h"

namespace sporec {

class RaisedByModel : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Gives its first operand back as its only result.
struct HostCall {
  enum class Function { Keep, Print, Raise };

  Function function;
  std::vector<TensorSpec> operands;
  std::vector<std::string> texts;  // of a message: those around the operands after the first

  void operator()(void *const *buffers) const;
};

}  // namespace sporec
