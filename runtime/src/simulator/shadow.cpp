#include "shadow.h"

namespace sporec::simulator {

void Shadow::reserve(size_t bytes) {
  if (bytes <= 4 * words_) return;
  const size_t words = std::max(bytes / 4 + 1, 2 * words_);
  states_ = SparseMemory(5 * words * sizeof(State));
  words_ = words;
}

void Shadow::clear(size_t bytes) { std::fill_n(states_.as<State>(), (bytes + 3) / 4, 0); }

void Shadow::start_period(uint32_t actors) {
  if (next_period_ + actors * kKinds >= kLastPeriod) {  // the numbers start again
    State *const states = states_.as<State>();
    for (size_t i = 0; i < 5 * words_; ++i)
      if (states[i] != 0 && states[i] < kLastPeriod) states[i] = 0;
    next_period_ = kKinds;
  }
  period_ = next_period_;
  next_period_ += actors * kKinds;
}

void Shadow::hand_over(Shadow &to, size_t bytes, uint32_t actors, uint32_t run) {
  const State first = period_ + run * actors * kKinds;
  const auto move = [&](State &state, size_t offset, size_t count) {
    if (state - first >= actors * kKinds || state % kKinds == kReadBySeveral) return;
    if (std::exchange(state, 0) % kKinds == kRead) to.note<Use::Read>(offset, count, run);
    else to.note<Use::Write>(offset, count, run);
  };
  for (size_t at = 0; at < bytes; at += 4) {
    State &word = states_.as<State>()[at / 4];
    if (word != kSplit) move(word, at, 4);
    else for (size_t i = 0; i < 4; ++i) move(bytes_of(at / 4)[i], at + i, 1);
  }
}

std::string Shadow::describe(State state, const char *actor) const {
  const State number = (state - period_) / kKinds;
  switch (state % kKinds) {
    case kRead:
      return join("a read by ", actor, " ", number);
    case kReadBySeveral:
      return join("a read by another ", actor);
    case kWritten:
      return join("a write by ", actor, " ", number);
    default:
      return join("an unfinished cp.async of ", actor, " ", (state - kLastPeriod) / kKinds);
  }
}

}  // namespace sporec::simulator
