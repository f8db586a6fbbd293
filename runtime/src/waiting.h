// How one thread waits for another: awake while the wait is short, then asleep.
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace sporec {

// What a thread may do before it sleeps.
struct Patience {
  bool spins;   // the fastest way to react, but wasteful if the awaited thread needs that core
  bool yields;  // costs no other thread its core, but uses up a CPU quota
};

// The place where one thread waits. Whoever makes its condition true calls `wake` afterwards.
// That write, and the condition's read, must be sequentially consistent.
class Waiter {
 public:
  template <typename Condition>
  void wait_until(Condition ready, Patience patience) {
    // A thread that wakes too late for one launch polls again, to be in time for the next.
    for (;;) {
      if (patience.spins && poll(ready, kSpinTime, pause_briefly)) return;
      if (patience.yields ? poll(ready, kYieldTime, sched_yield) : ready()) return;
      asleep_ = 1;
      if (!ready()) futex(FUTEX_WAIT_PRIVATE);
      asleep_ = 0;
    }
  }

  void wake() {
    if (asleep_ && asleep_.exchange(0)) futex(FUTEX_WAKE_PRIVATE);
  }

 private:
  using Clock = std::chrono::steady_clock;

  // The first spans the gap between two launches, the second the Python between two steps.
  static constexpr std::chrono::microseconds kSpinTime{50}, kYieldTime{1000};

  template <typename Condition, typename Delay>
  static bool poll(Condition ready, Clock::duration limit, Delay delay) {
    constexpr int kPollsPerClockReading = 16;
    if (ready()) return true;
    for (const auto deadline = Clock::now() + limit; Clock::now() < deadline;) {
      for (int i = 0; i < kPollsPerClockReading; ++i) {
        if (ready()) return true;
        delay();
      }
    }
    return false;
  }

  static void pause_briefly() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("isb");  // `yield` does nothing on most cores
#endif
  }

  // Waits while the word is 1, or wakes 1 thread.
  void futex(int operation) { syscall(SYS_futex, &asleep_, operation, 1, nullptr, nullptr, 0); }

  std::atomic<uint32_t> asleep_{0};
};

}  // namespace sporec
