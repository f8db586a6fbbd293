#include "async_proxy.h"

#include <algorithm>

namespace sporec::simulator {

constexpr uint32_t kMostCounted = (1 << 20) - 1;  // by an mbarrier

void AsyncProxy::Knowledge::learn(const Knowledge &other) {
  for (uint32_t i = 0; i < kMost; ++i) {
    products[i] = std::max(products[i], other.products[i]);
    phases[i] = std::max(phases[i], other.phases[i]);
  }
}

void AsyncProxy::start_block(size_t shared_bytes, uint32_t threads) {
  shared_bytes_ = shared_bytes, threads_ = threads;
  barriers_.clear();
}

void AsyncProxy::share_knowledge(uint32_t first, uint32_t threads) {
  if (!is_used()) return;
  for (uint32_t i = 1; i < threads; ++i) known_[first].learn(known_[first + i]);
  std::fill_n(&known_[first], threads, Knowledge(known_[first]));
}

void AsyncProxy::initialize(size_t barrier, uint32_t arrivals) {
  if (!is_used()) {  // so other kernels pay nothing
    known_.assign(threads_, {});
    lines_.assign(shared_bytes_ / kLineBytes + 1, {});
  }
  if (arrivals == 0 || arrivals > kMostCounted) fail("an mbarrier cannot count to ", arrivals);
  for (const Barrier &other : barriers_)
    if (other.offset == barrier) fail("the mbarrier at offset ", barrier, " is initialised twice");
  if (barriers_.size() == kMost) fail("the simulator has only ", kMost, " mbarriers");
  barriers_.push_back({barrier, arrivals, arrivals});
}

uint32_t AsyncProxy::number_of(size_t barrier) const {
  for (uint32_t i = 0; i < barriers_.size(); ++i)
    if (barriers_[i].offset == barrier) return i;
  fail("no mbarrier is initialised at offset ", barrier);
}

void AsyncProxy::arrive(size_t offset, uint32_t expected_bytes, uint32_t thread) {
  const uint32_t number = number_of(offset);
  Barrier &barrier = barriers_[number];
  if (barrier.missing == 0) fail("too many threads arrive at the mbarrier at offset ", offset);
  barrier.missing_bytes += expected_bytes;
  if (barrier.missing_bytes > kMostCounted) fail("an mbarrier expects too many bytes");
  --barrier.missing;
  barrier.gathered.learn(known_[thread]);
  try_to_end_phase(number);
}

void AsyncProxy::deliver(size_t offset, uint32_t bytes) {
  const uint32_t number = number_of(offset);
  barriers_[number].missing_bytes -= bytes;
  try_to_end_phase(number);
}

void AsyncProxy::try_to_end_phase(uint32_t number) {
  Barrier &barrier = barriers_[number];
  if (barrier.missing || barrier.missing_bytes) return;
  barrier.gathered.phases[number] = ++barrier.phase;
  barrier.released = barrier.gathered;
  barrier.missing = barrier.arrivals;
}

bool AsyncProxy::has_ended(size_t offset, uint32_t parity, uint32_t thread) {
  const Barrier &barrier = barriers_[number_of(offset)];
  if (parity > 1) fail("a phase has no parity of ", parity);
  if (barrier.phase % 2 == parity) return false;
  known_[thread].learn(barrier.released);
  return true;
}

void AsyncProxy::finish_products(uint32_t warp, uint32_t last) {
  if (!is_used()) return;
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    uint32_t &known = known_[warp * kLanes + lane].products[warp];
    known = std::max(known, last);
  }
}

const char *AsyncProxy::check(const Line &line, bool is_write, uint32_t thread) const {
  const Knowledge &known = known_[thread];
  if (line.is_loaded && known.phases[line.barrier] <= line.phase)
    return "races with an unfinished TMA load";
  for (uint32_t warp = 0; is_write && warp < kMost; ++warp)
    if (known.products[warp] < line.products[warp]) return "races with an unfinished wgmma";
  return nullptr;
}

const char *AsyncProxy::load(size_t offset, size_t barrier, uint32_t thread) {
  const uint32_t number = number_of(barrier);
  Line &line = lines_[offset / kLineBytes];
  if (line.is_accessed) return "follows a thread's own access, with no proxy fence";
  if (const char *problem = check(line, true, thread)) return problem;
  line = {true, false, number, barriers_[number].phase};
  return nullptr;
}

const char *AsyncProxy::multiply(size_t offset, uint32_t thread, uint32_t number) {
  if (!is_used() || !lines_[offset / kLineBytes].is_loaded) return "finds nothing that TMA loaded";
  Line &line = lines_[offset / kLineBytes];
  line.products[thread / kLanes] = number;
  return check(line, false, thread);
}

const char *AsyncProxy::access(size_t offset, bool is_write, uint32_t thread) {
  Line &line = lines_[offset / kLineBytes];
  const char *problem = check(line, is_write, thread);
  line.is_accessed = true;
  line.is_loaded &= !is_write;
  return problem;
}

}  // namespace sporec::simulator
