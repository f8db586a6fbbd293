// What all programs share: the threads and the arena.
#pragma once

#include <cstdint>
#include <mutex>

#include "plan.h"

namespace sporec {

// Sole use of the threads and the arena, for one run. Runs take turns, since each one can keep
// every core busy.
class Engine {
 public:
  Engine(size_t arena_bytes, size_t scratch_bytes);

  uint8_t *arena() const;
  void launch(KernelFunction function, void *const *buffers, int64_t items) const;

 private:
  std::lock_guard<std::mutex> turn_;
};

// The kernels that this process has launched.
uint64_t launch_count();

}  // namespace sporec
