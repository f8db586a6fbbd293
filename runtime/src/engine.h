// What all programs share: the threads and the arena.
#pragma once

#include <cstdint>

#include "mapping.h"
#include "plan.h"

namespace sporec {

// Sole use of the threads and an arena, for one run. Runs take turns, since each one can keep
// every core busy.
class Engine {
 public:
  Engine(size_t arena_bytes, size_t scratch_bytes);
  ~Engine();

  uint8_t *arena() const { return arena_.data(); }
  void launch(KernelFunction function, void *const *buffers, int64_t items) const;

  // Lets other runs have their turn during `work`, which may start some. They get another arena.
  template <typename Work>
  void stand_aside(Work work) const {
    const Pause pause;
    work();
  }

 private:
  static void take_turn();
  static void end_turn();

  struct Turn {
    Turn() { take_turn(); }
    ~Turn() { end_turn(); }
  };
  struct Pause {
    Pause() { end_turn(); }
    ~Pause() { take_turn(); }
  };

  Turn turn_;
  Mapping arena_;
};

// The kernels that this process has launched.
uint64_t launch_count();

}  // namespace sporec
