#include "block.h"

#include <utility>

namespace sporec::simulator {
namespace {

constexpr uint32_t kEnded = ~0u, kAbsent = kEnded - 1;  // as places
constexpr size_t kSignalHandlerBytes = 32 << 10;

uint32_t first_of(uint32_t lanes) { return __builtin_ctz(lanes); }

const char *whereabouts(const Thread &thread) {
  if (thread.place == kAbsent) return "does not exist";
  return thread.place == kEnded ? "has ended" : "waits elsewhere";
}

}  // namespace

void Block::run(ThreadFunction function, const Address *buffers, uint32_t index, uint32_t blocks,
                uint32_t threads) {
  function_ = function, buffers_ = buffers;
  index_ = index, blocks_ = blocks, size_ = threads;
  for (uint32_t i = 0; i < threads; ++i) threads_[i].fiber = {};
  for (uint32_t i = threads; i % kLanes; ++i) threads_[i].place = kAbsent;
  std::fill_n(products_, (threads + kLanes - 1) / kLanes, Products());
  group_barriers_ = {}, has_progressed_ = false;
  memory.start_block(index);
  make_all_ready();
  choose_thread();

  running_ = this;
  uint8_t *const top = unused_stacks_ = stacks_.as<uint8_t>() + (kMostThreads + 1) * kStackBytes;
  switch_fiber(caller_, new_fiber(top, kStackBytes, run_threads));
  asan::allow({unused_stacks_, static_cast<size_t>(top - unused_stacks_)});  // no frame returned
  try {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  } catch (const Fault &fault) {
    fail("block ", index, ", thread ", current_, ": ", fault.what());
  }
}

// A thread that ends leaves its stack to the next, so a kernel that never waits needs just one.
void Block::run_threads() {
  Block &block = *running_;
  uint8_t *const stack_end = block.unused_stacks_ -= kStackBytes;
  do {
    Thread &thread = block.thread();
    thread.stack_end = stack_end;
    thread.copies.clear();
    thread.committed_groups = 0;
    block.function_(block.buffers_);
    thread.place = kEnded;
    if (!serve([](Block &block) { return block.choose_thread(); })) block.leave();
  } while (!block.thread().fiber);
  Fiber ended;
  switch_fiber(ended, block.thread().fiber);
  __builtin_unreachable();
}

// The fibers are dropped as they stand, so no frame that waits may own anything.
void Block::leave() {
  Fiber dropped;
  switch_fiber(dropped, caller_);
  __builtin_unreachable();
}

void Block::suspend() {
  Thread &self = thread();
  if (static_cast<uint8_t *>(__builtin_frame_address(0)) < self.stack_end + kSignalHandlerBytes)
    fail("its local variables exceed the simulator's stack");
  choose_thread();
  Thread &next = thread();
  if (&next == &self) return;
  if (!next.fiber) next.fiber = new_fiber(unused_stacks_, kStackBytes, run_threads);
  switch_fiber(self.fiber, next.fiber);
}

void Block::wait_at_barrier(Site site) {
  thread().place = site.place;
  suspend();
}

void Block::wait_for_lanes(Site site, const WarpOp &op, uint32_t lanes, const void *operands,
                           void *result) {
  const uint32_t lane = 1u << current_ % kLanes;
  if (!(lanes & lane)) fail("the mask of ", op.name, " leaves this thread out");
  Thread &self = thread();
  self.place = site.place, self.op = &op, self.lanes = lanes;
  self.operands = operands, self.result = result;
  warps_[current_ / kLanes].meeting |= lane;
  suspend();
}

void Block::wait_for_progress(Site site, const char *awaited) {
  thread().place = site.place, thread().awaited = awaited;
  warps_[current_ / kLanes].stalled |= 1u << current_ % kLanes;
  suspend();
}

void Block::wait_for_group(Site site, uint32_t number) {
  if (number == 0 || number >= group_barriers_.size()) fail("a warpgroup has no barrier ", number);
  auto &[arrived, passes, group, place] = group_barriers_[number];
  if (arrived++ == 0) group = current_ / kGroupThreads, place = site.place;
  if (group != current_ / kGroupThreads) fail("barrier ", number, " serves another warpgroup");
  if (place != site.place) fail("divergent barrier: others of the warpgroup wait elsewhere");
  const uint32_t before = passes;
  if (arrived == kGroupThreads) {
    arrived = 0, ++passes;
    memory.pass_group_barrier(group);
    note_progress();
  }
  while (passes == before) wait_for_progress(site, "its warpgroup's barrier");
}

uint32_t Block::lanes_of(uint32_t warp) const {
  const uint32_t count = size_ - warp * kLanes;
  return count >= kLanes ? kAllLanes : (1u << count) - 1;
}

void Block::make_all_ready() {
  for (uint32_t warp = 0; warp * kLanes < size_; ++warp) warps_[warp] = {lanes_of(warp), 0, 0};
  current_ = 0;
}

// Makes another thread the current one, unless all have ended.
bool Block::choose_thread() {
  uint32_t warp = current_ / kLanes;
  while (!warps_[warp].ready) {
    if (memory.banks) memory.banks->count_warp();
    if (warps_[warp].meeting && complete_warp_ops(warp)) break;
    if (++warp * kLanes >= size_) {
      if (!wake_stalled() && !pass_barrier()) return false;
      warp = 0;
    }
  }
  uint32_t &ready = warps_[warp].ready;
  current_ = warp * kLanes + first_of(ready);
  ready &= ready - 1;
  return true;
}

// No lane can run, so unless all the lanes of some op have come, only stalled ones still may.
bool Block::complete_warp_ops(uint32_t warp) {
  Thread *const threads = &threads_[warp * kLanes];
  auto &[ready, meeting, stalled] = warps_[warp];
  const auto missing = [&](const Thread &waiter) {
    uint32_t lanes = 0;
    for (uint32_t i = 0; i < kLanes; ++i)
      lanes |= uint32_t{threads[i].place != waiter.place || threads[i].lanes != waiter.lanes} << i;
    return lanes & waiter.lanes;
  };
  for (uint32_t left = meeting; left; left &= (left - 1) & ~ready) {
    const Thread &waiter = threads[first_of(left)];
    if (missing(waiter)) continue;
    waiter.op->complete(threads, waiter.lanes);
    ready |= waiter.lanes;
  }
  if (!ready && !stalled) {
    current_ = warp * kLanes + first_of(meeting);
    const uint32_t other = warp * kLanes + first_of(missing(thread()));
    fail("divergent ", thread().op->name, ": thread ", other, " ", whereabouts(threads_[other]));
  }
  meeting &= ~ready;
  return ready;
}

// No thread can run, so unless something has changed since the stalled ones tried, nothing will.
bool Block::wake_stalled() {
  bool has_woken = false;
  for (uint32_t warp = 0; warp * kLanes < size_; ++warp) {
    if (!warps_[warp].stalled) continue;
    if (!has_progressed_) {
      current_ = warp * kLanes + first_of(warps_[warp].stalled);
      fail("it waits forever at ", thread().awaited);
    }
    warps_[warp].ready = std::exchange(warps_[warp].stalled, 0);
    has_woken = true;
  }
  has_progressed_ = false;
  return has_woken;
}

bool Block::pass_barrier() {
  current_ = 0;
  while (thread().place == kEnded)
    if (++current_ == size_) return false;
  for (uint32_t other = 0; other < size_; ++other)
    if (threads_[other].place != thread().place)
      fail("divergent barrier: thread ", other, " ", whereabouts(threads_[other]));
  memory.pass_barrier();
  make_all_ready();
  return true;
}

}  // namespace sporec::simulator
