// Changes stacks with no system call, which `swapcontext` would make for the signal mask.
#pragma once

#include <cstdint>

#include "../asan.h"

namespace sporec::simulator {

// A suspended fiber, or none.
struct Fiber {
  void *stack_pointer = nullptr;  // its registers lie there
  asan::Region stack{};

  explicit operator bool() const { return stack_pointer; }
};

// A fiber that will call `start`, which never returns, on the `bytes` below `top`.
Fiber new_fiber(uint8_t *top, size_t bytes, void (*start)());

extern "C" void sporec_switch_fiber(void **from, void *to);

// Suspends the running fiber into `from`.
inline void switch_fiber(Fiber &from, Fiber to) {
  from.stack = asan::change_stack(to.stack);
  sporec_switch_fiber(&from.stack_pointer, to.stack_pointer);
}

}  // namespace sporec::simulator
