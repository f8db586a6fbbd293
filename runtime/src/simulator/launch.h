// Loads a simulated kernel, and runs its blocks in order.
#pragma once

#include <functional>

#include "../loader.h"
#include "block.h"

namespace sporec::simulator {

class SimulatedKernel {
 public:
  SimulatedKernel(const Kernel &kernel, size_t threads, std::vector<size_t> buffer_bytes,
                  std::vector<TensorMap> maps);

  // Calls `pause` between blocks, about every 30 ms. Counts that are not asked for are zeros.
  std::array<Banks::Count, 2> run(const std::vector<uintptr_t> &buffers, bool counts_conflicts,
                                  const std::function<void()> &pause) const;

 private:
  // What the kernel's symbol returns.
  struct Entry {
    ThreadFunction function;
    uint64_t written;  // a bit for each buffer that it may write; the last is for all later ones
  };

  CodeImage code_;
  size_t blocks_, threads_, shared_bytes_;
  std::vector<size_t> buffer_bytes_;
  std::vector<TensorMap> maps_;
};

}  // namespace sporec::simulator
