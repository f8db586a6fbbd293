// Makes a plan's kernels callable, with no linker and no LLVM.
#pragma once

#include <vector>

#include "mapping.h"
#include "plan.h"
#include "symbols.h"

namespace sporec {

// One mapping for all the objects: their code, then their constant data. Each object sees its own
// symbols and the provided ones. No page is ever both writable and executable.
class CodeImage {
 public:
  using Provider = uintptr_t (*)(std::string_view name);

  explicit CodeImage(const std::vector<Kernel> &kernels, Provider provider = provided_symbol);

  KernelFunction function(size_t kernel) const { return functions_[kernel]; }

 private:
  Mapping memory_;
  std::vector<KernelFunction> functions_;
};

}  // namespace sporec
