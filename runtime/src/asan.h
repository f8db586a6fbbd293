// What AddressSanitizer cannot know of memory that is not malloc's. Without it, these do nothing.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace sporec::asan {

struct Region {
  const void *start;
  size_t bytes;
};

#ifdef __SANITIZE_ADDRESS__
inline void forbid(Region region) { __asan_poison_memory_region(region.start, region.bytes); }
inline void allow(Region region) { __asan_unpoison_memory_region(region.start, region.bytes); }

// Says that this thread moves to another stack, and returns the one that it leaves.
inline Region change_stack(Region stack) {
  void *frames;
  __sanitizer_start_switch_fiber(&frames, stack.start, stack.bytes);
  __sanitizer_finish_switch_fiber(frames, &stack.start, &stack.bytes);
  return stack;
}
#else
inline void forbid(Region) {}
inline void allow(Region) {}
inline Region change_stack(Region) { return {}; }
#endif

}  // namespace sporec::asan
