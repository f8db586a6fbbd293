#include "fibers.h"

#include <algorithm>

// Saves just the registers that a call must preserve.
asm(R"(
  .pushsection .text
  .p2align 4
  .globl sporec_switch_fiber
  .hidden sporec_switch_fiber
  .type sporec_switch_fiber, %function
sporec_switch_fiber:
)"
#ifdef __x86_64__
    R"(
  .irp register, rbx, rbp, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbp, rbx
  pop %\register
  .endr
)"
#else
    R"(
  .macro each_saved_pair instruction
  \instruction x19, x20, [sp, 0]
  \instruction x21, x22, [sp, 16]
  \instruction x23, x24, [sp, 32]
  \instruction x25, x26, [sp, 48]
  \instruction x27, x28, [sp, 64]
  \instruction d8, d9, [sp, 80]
  \instruction d10, d11, [sp, 96]
  \instruction d12, d13, [sp, 112]
  \instruction d14, d15, [sp, 128]
  \instruction x29, x30, [sp, 144]
  .endm
  sub sp, sp, 160
  each_saved_pair stp
  mov x9, sp
  str x9, [x0]
  mov sp, x1
  each_saved_pair ldp
  add sp, sp, 160
)"
#endif
    R"(
  ret
  .size sporec_switch_fiber, . - sporec_switch_fiber
  .popsection
)");

namespace sporec::simulator {

#ifdef __x86_64__
constexpr int kFrameWords = 8, kReturnAddress = 6;  // the last word aligns the stack as a call does
#else
constexpr int kFrameWords = 20, kReturnAddress = 19;
#endif

Fiber new_fiber(uint8_t *top, size_t bytes, void (*start)()) {
  uintptr_t *frame = reinterpret_cast<uintptr_t *>(top) - kFrameWords;
  std::fill_n(frame, kFrameWords, 0);
  frame[kReturnAddress] = reinterpret_cast<uintptr_t>(start);
  return {frame, {top - bytes, bytes}};
}

}  // namespace sporec::simulator
