// Shares a kernel's items among threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "mapping.h"
#include "plan.h"
#include "waiting.h"

namespace sporec {

// SPOREC_NUM_THREADS, or else the usable cores within the quota, at the first successful call.
int thread_count();

// A launch cuts the items into slices, and gives each thread a contiguous share of them. A thread
// eats its own share from the front, then the others' from the back. The launch ends when the
// slices are done, not when every thread has turned up, so a thread without a core delays nobody
// unless it loses the core in mid-slice.
//
// One caller at a time. Workers start at the first launch that needs them, and never end, so a
// pool is never destroyed.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool() = delete;

  void reserve_scratch(size_t bytes);
  void launch(KernelFunction function, void *const *buffers, int64_t items);

  // For the child of a fork, which has none of the workers.
  void forget_workers() { started_ = 1; }

 private:
  static constexpr size_t kCacheLinePair = 128;  // CPUs prefetch a line's neighbour

  struct alignas(uint32_t) Slices {
    uint16_t begin, end;
    int size() const { return end - begin; }
  };

  struct alignas(kCacheLinePair) Thread {
    std::atomic<Slices> share{{0, 0}};
    Waiter waiter;
    Mapping scratch;
  };

  // A thread may read this only while it holds slices, which keep the launch from ending.
  struct alignas(kCacheLinePair) Job {
    KernelFunction function;
    void *const *buffers;
    int64_t items, slices;
    int64_t first_item(int64_t slice) const;
  };

  void start_workers();
  [[noreturn]] void serve(int self);
  void work(int self);
  void drain(int self, int owner);

  std::vector<Thread> threads_;  // the caller is thread 0
  const Patience patience_;
  int started_ = 1;
  size_t scratch_bytes_ = 0;
  Job job_{};
  alignas(kCacheLinePair) std::atomic<int> unfinished_slices_{0};
  Waiter caller_;
};

}  // namespace sporec
