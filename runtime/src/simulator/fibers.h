// Changes stacks with no system call, which `swapcontext` would make for the signal mask.
#pragma once

#include <cstdint>

namespace sporec::simulator {

// The stack pointer of a suspended fiber, whose registers lie there.
using Fiber = void *;

// A fiber that will call `start`, which never returns, on the stack below `top`.
Fiber new_fiber(uint8_t *top, void (*start)());

// Suspends the running fiber into `from`.
extern "C" void sporec_switch_fiber(Fiber *from, Fiber to);

}  // namespace sporec::simulator
