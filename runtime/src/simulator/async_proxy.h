// mbarriers, and the order that they give to TMA's writes and wgmma's reads of shared memory.
#pragma once

#include <array>
#include <vector>

#include "common.h"

namespace sporec::simulator {

// Work is done as soon as it starts, but counts as unfinished for a thread until that has learnt
// of its end: from a wait of its own, or through a barrier from a thread that knew.
class AsyncProxy {
 public:
  static constexpr uint32_t kLineBytes = 128;

  void start_block(size_t shared_bytes, uint32_t threads);
  bool is_used() const { return !barriers_.empty(); }
  void share_knowledge(uint32_t first_thread, uint32_t threads);

  // An mbarrier is named by its offset.
  void initialize(size_t barrier, uint32_t arrivals);
  void arrive(size_t barrier, uint32_t expected_bytes, uint32_t thread);
  bool has_ended(size_t barrier, uint32_t parity, uint32_t thread);
  void deliver(size_t barrier, uint32_t bytes);

  // These note a use of the line at an offset, and return what is wrong with it, if anything.
  const char *load(size_t offset, size_t barrier, uint32_t thread);
  const char *multiply(size_t offset, uint32_t thread, uint32_t number);
  const char *access(size_t offset, bool is_write, uint32_t thread);

  // A warp's wgmmas are numbered from 1.
  void finish_products(uint32_t warp, uint32_t last);

 private:
  static constexpr uint32_t kMost = 32;  // warps, and mbarriers
  using Counts = std::array<uint32_t, kMost>;

  struct Knowledge {
    Counts products{}, phases{};  // that have ended, of each warp and each mbarrier
    void learn(const Knowledge &other);
  };

  struct Barrier {
    size_t offset;
    uint32_t arrivals, missing, phase = 0;
    int64_t missing_bytes = 0;
    Knowledge gathered{}, released{};
  };

  struct Line {
    bool is_loaded = false, is_accessed = false;
    uint32_t barrier = 0, phase = 0;  // of its load
    Counts products{};                // the last of each warp to read it
  };

  uint32_t number_of(size_t barrier) const;
  void try_to_end_phase(uint32_t barrier);
  const char *check(const Line &line, bool is_write, uint32_t thread) const;

  size_t shared_bytes_ = 0;
  uint32_t threads_ = 0;
  std::vector<Barrier> barriers_;
  std::vector<Knowledge> known_;  // to each thread
  std::vector<Line> lines_;
};

}  // namespace sporec::simulator
