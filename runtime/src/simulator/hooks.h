// The functions that a simulated kernel calls in place of the GPU's instructions.
#pragma once

#include <string_view>
#include <unordered_map>

#include "block.h"

namespace sporec::simulator {

using Hooks = std::unordered_map<std::string_view, uintptr_t>;

// The kernel lays out an op's operands and its result as C would.
template <typename Operands, typename Result>
Operands operands_of(void (*)(Block &, Site, const Operands &, Result &));
template <typename Operands, typename Result>
Result result_of(void (*)(Block &, Site, const Operands &, Result &));

struct Nothing {};

// Makes `void instruction(Block &, Site, const Operands &, Result &)` callable by a kernel.
template <auto kInstruction>
uintptr_t hook() {
  using Operands = decltype(operands_of(kInstruction));
  using Result = decltype(result_of(kInstruction));
  return reinterpret_cast<uintptr_t>(+[](Site site, const Operands *operands, Result *result) {
    Block::serve([&](Block &block) { kInstruction(block, site, *operands, *result); });
  });
}

Hooks basic_hooks();
Hooks tensor_core_hooks();
Hooks warpgroup_hooks();

}  // namespace sporec::simulator
