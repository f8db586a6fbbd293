// Runs the threads of a block, each on a fiber, one at a time.
#pragma once

#include <exception>

#include "fibers.h"
#include "memory.h"

namespace sporec::simulator {

using ThreadFunction = void (*)(const Address *buffers);

struct AsyncCopy {
  Address destination, source;
  Site site;
  uint16_t source_bytes;
  uint64_t group;
};

struct Thread;

// An op that the lanes of a warp do together.
struct WarpOp {
  const char *name;
  void (*complete)(Thread *warp, uint32_t lanes);  // turns the lanes' operands into their results
};

struct Thread {
  Fiber fiber;  // null until the thread starts
  uint8_t *stack_end;
  uint32_t place;       // of the op at which it waits
  const char *awaited;  // while it waits for progress

  // While it waits for other lanes:
  const WarpOp *op;
  uint32_t lanes;
  const void *operands;
  void *result;

  std::vector<AsyncCopy> copies;  // unfinished, and the oldest first
  uint64_t committed_groups;
};

// A warp's wgmmas, by their numbers.
struct Products {
  uint32_t started = 0, finished = 0;
  std::vector<uint32_t> groups;  // the last of each that is committed and unfinished
  bool is_fenced = false;
};

// A thread runs until it must wait, and then hands over to the next lane. A warp runs until all
// its lanes have ended or wait for other warps.
class Block {
 public:
  static constexpr uint32_t kMostThreads = 1024;

  // Throws the first fault.
  void run(ThreadFunction function, const Address *buffers, uint32_t index, uint32_t blocks,
           uint32_t threads);

  // Does `work(block)` for the kernel's code, through which no exception can pass.
  template <typename Work>
  static auto serve(Work work) {
    Block &block = *running_;
    try {
      return work(block);
    } catch (...) {
      block.error_ = std::current_exception();
    }
    block.leave();
  }

  static Block &running() { return *running_; }
  uint32_t index() const { return index_; }
  uint32_t blocks() const { return blocks_; }
  uint32_t threads() const { return size_; }
  uint32_t thread_index() const { return current_; }
  Thread &thread() { return threads_[current_]; }
  Products &products() { return products_[current_ / kLanes]; }
  uint32_t lanes_of_warp() const { return lanes_of(current_ / kLanes); }

  void wait_at_barrier(Site site);
  void wait_for_lanes(Site site, const WarpOp &op, uint32_t lanes, const void *operands,
                      void *result);
  void wait_for_group(Site site, uint32_t barrier);

  // Lets the others run, until one may have ended what this thread waits for.
  void wait_for_progress(Site site, const char *awaited);
  void note_progress() { has_progressed_ = true; }

  Memory memory;

 private:
  struct Warp {
    uint32_t ready, meeting, stalled;  // lanes that can run, or wait for lanes, or for progress
  };

  struct GroupBarrier {
    uint32_t arrived, passes, group, place;
  };

  [[noreturn]] static void run_threads();
  [[noreturn]] void leave();
  uint32_t lanes_of(uint32_t warp) const;
  void make_all_ready();
  bool choose_thread();
  bool complete_warp_ops(uint32_t warp);
  bool wake_stalled();
  bool pass_barrier();
  void suspend();

  static inline thread_local Block *running_ = nullptr;

  ThreadFunction function_;
  const Address *buffers_;
  uint32_t index_, blocks_, size_, current_;
  std::vector<Thread> threads_{kMostThreads};
  Warp warps_[kMostThreads / kLanes];
  Products products_[kMostThreads / kLanes];
  std::array<GroupBarrier, 16> group_barriers_;
  bool has_progressed_;

  // An odd number of cache lines, so that the stacks' tops fall in different sets.
  static constexpr size_t kStackBytes = (256 << 10) + 17 * 64;
  SparseMemory stacks_{(kMostThreads + 1) * kStackBytes};
  uint8_t *unused_stacks_;  // their top
  Fiber caller_;
  std::exception_ptr error_;
};

}  // namespace sporec::simulator
