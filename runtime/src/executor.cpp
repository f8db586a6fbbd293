#include "executor.h"

#include <time.h>

#include <algorithm>
#include <cstring>

#include "error.h"

namespace sporec {
namespace {

constexpr int64_t kPollMilliseconds = 30;

// The coarse clock takes a few nanoseconds to read, so every step of a loop can afford it.
int64_t milliseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

bool is_true(const void *condition) { return *static_cast<const uint8_t *>(condition) != 0; }

size_t count_at(const void *address) {
  int64_t count;
  std::memcpy(&count, address, sizeof count);
  return std::max<int64_t>(count, 0);
}

struct Executor {
  void *const *addresses;
  std::vector<Mapping> &sequences;
  const Engine &engine;
  Caller &caller;
  std::vector<Span> *spans;
  size_t position = 0;    // of the innermost counted loop
  int64_t next_poll = 0;  // set by the first step of a loop

  void run(const Steps &steps) {
    for (const Step &step : steps)
      std::visit([&](const auto &action) { run(action, addresses + step.first); }, step.action);
  }

  void run(const LaunchStep &launch, void *const *buffers) {
    const int64_t start = spans ? nanoseconds() : 0;
    engine.launch(launch.function, buffers, launch.items);
    if (spans) spans->push_back({static_cast<int64_t>(launch.number), start, nanoseconds()});
  }

  void run(const CopyStep &copy, void *const *buffers) {
    if (copy.size > 0) std::memmove(buffers[0], buffers[1], copy.size);
  }

  void run(const BranchStep &branch, void *const *buffers) {
    run(is_true(buffers[0]) ? branch.then : branch.otherwise);
  }

  void run(const LoopStep &loop, void *const *buffers) {
    while (is_true(buffers[0])) {
      poll_if_due();
      run(loop.body);
    }
  }

  void run(const RepeatStep &repeat, void *const *buffers) {
    const size_t count = count_at(buffers[0]), outer = position;
    for (size_t done = 0; done < count; ++done) {
      poll_if_due();
      position = repeat.backward ? count - 1 - done : done;
      run(repeat.body);
    }
    position = outer;
  }

  void run(const ReserveStep &reserve, void *const *buffers) {
    size_t bytes;
    if (__builtin_mul_overflow(count_at(buffers[0]), reserve.size, &bytes)) bytes = SIZE_MAX;
    Mapping &sequence = sequences[reserve.sequence];
    if (bytes <= sequence.size()) return;
    require_possible(bytes);
    sequence = Mapping();
    size_t together = bytes;
    for (const Mapping &other : sequences) together += other.size();
    require_possible(together);
    sequence.reserve(bytes);
  }

  void run(const ElementStep &copy, void *const *buffers) {
    if (copy.size == 0) return;
    auto *start = static_cast<uint8_t *>(buffers[1]);
    size_t room = copy.room, end;
    if (copy.sequence.space == Space::Sequence) {
      start = sequences[copy.sequence.at].data();
      room = sequences[copy.sequence.at].size();
    }
    if (__builtin_mul_overflow(position + 1, copy.size, &end) || end > room)
      refuse("a loop reached element ", position, " of a sequence with room for ",
             room / copy.size);
    void *inside = start + end - copy.size;
    std::memmove(copy.is_write ? inside : buffers[0], copy.is_write ? buffers[0] : inside,
                 copy.size);
  }

  void run(const CallStep &call, void *const *buffers) {
    engine.stand_aside([&] { caller.call(call.number, buffers); });
  }

  void poll_if_due() {
    if (milliseconds() < next_poll) return;
    if (next_poll != 0) engine.stand_aside([&] { caller.poll(); });
    next_poll = milliseconds() + kPollMilliseconds;
  }
};

}  // namespace

void execute(const Steps &steps, void *const *addresses, std::vector<Mapping> &sequences,
             const Engine &engine, Caller &caller, std::vector<Span> *spans) {
  Executor{addresses, sequences, engine, caller, spans}.run(steps);
}

}  // namespace sporec
