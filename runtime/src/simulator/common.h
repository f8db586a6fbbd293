// What all parts of the simulator share.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>
#include <stdexcept>

#include "../error.h"

namespace sporec::simulator {

constexpr uint32_t kLanes = 32, kAllLanes = ~0u, kGroupThreads = 4 * kLanes;
constexpr uint8_t kPoison = 0xff;  // a NaN in every float type

// Describes one op of a kernel, which passes it as an i64.
struct Site {
  uint16_t bytes, alignment;  // of an access
  uint32_t place;             // differs from op to op, and is odd in the main loop
};

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Parts... parts) {
  throw Fault(join(parts...));
}

// Zeros that take memory only where they are written.
class SparseMemory {
 public:
  explicit SparseMemory(size_t bytes) : data_(nullptr, {bytes}) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED) throw OutOfMemory(bytes);
    madvise(start, bytes, MADV_NOHUGEPAGE);
    data_.reset(start);
  }

  template <typename T>
  T *as() const {
    return static_cast<T *>(data_.get());
  }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void *start) const { munmap(start, bytes); }
  };
  std::unique_ptr<void, Unmap> data_;
};

}  // namespace sporec::simulator
