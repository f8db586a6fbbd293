// Finds races by remembering who has used each byte, so the order of the threads does not matter.
#pragma once

#include <string>

#include "common.h"

namespace sporec::simulator {

enum class Use {
  Read,
  ReadByWarp,  // other lanes get the data
  Write,
  StartCopy,  // nobody may use the bytes until the copy ends
  EndCopy,
};

// Within a period, nothing orders one actor's uses against another's. The actors are the threads
// between two barriers, or the blocks of a launch.
class Shadow {
 public:
  using State = uint32_t;
  static constexpr State kNoRace = 0;
  static constexpr size_t kMostActors = 1 << 28;

  void reserve(size_t bytes);
  void clear(size_t bytes);
  void start_period(uint32_t actors);

  // Notes a use, and returns the state that it races with.
  template <Use kUse>
  State note(size_t offset, size_t bytes, uint32_t actor) {
    State *const words = states_.as<State>();
    const State self = period_ + actor * kKinds, period = period_;
    size_t at = offset;
    if ((offset | bytes) % 4 == 0)
      while (at < offset + bytes && step<kUse>(words[at / 4], period, self)) at += 4;
    return at == offset + bytes ? kNoRace : note_bytes<kUse>(at, offset + bytes, self);
  }

  // Such as "a write by thread 3".
  std::string describe(State state, const char *actor) const;

 private:
  // A state is a kind, plus the start of its period, plus `kKinds` times its actor. So states
  // expire by themselves, but for those of copies, which belong to a period after all others.
  enum Kind : State { kRead, kReadBySeveral, kWritten, kCopying, kKinds };
  static constexpr State kLastPeriod = 1u << 31;
  static constexpr State kSplit = ~0u;  // this word's bytes have states of their own

  template <Use kUse>
  static bool step(State &state, State period, State self) {
    if constexpr (kUse == Use::Read) {
      if (state == period + kReadBySeveral) return true;
      if (state < period) return state = self + kRead, true;
      if (state == self + kRead || state == self + kWritten) return true;
    }
    if constexpr (kUse == Use::Read || kUse == Use::ReadByWarp) {
      if (state >= period && state % kKinds >= kWritten) return false;
      state = period + kReadBySeveral;
    } else if constexpr (kUse == Use::EndCopy) {
      if (state == kSplit) return false;
      state = self + kWritten;
    } else {
      if (state >= period && state != self + kRead && state != self + kWritten) return false;
      state = kUse == Use::Write ? self + kWritten : kLastPeriod + self - period + kCopying;
    }
    return true;
  }

  template <Use kUse>
  [[gnu::noinline]] State note_bytes(size_t begin, size_t end, State self) {
    for (size_t at = begin; at < end; ++at) {
      State &word = states_.as<State>()[at / 4], *const bytes = bytes_of(at / 4);
      if (word != kSplit) bytes[0] = bytes[1] = bytes[2] = bytes[3] = word, word = kSplit;
      if (!step<kUse>(bytes[at % 4], period_, self)) return bytes[at % 4];
      if (at % 4 == 3 && bytes[0] == bytes[1] && bytes[1] == bytes[2] && bytes[2] == bytes[3])
        word = bytes[0];
    }
    return kNoRace;
  }

  State *bytes_of(size_t word) const { return states_.as<State>() + words_ + 4 * word; }

  size_t words_ = 1024;
  SparseMemory states_{5 * words_ * sizeof(State)};  // of each word, and then of each byte
  State period_ = 0, next_period_ = kKinds;
};

}  // namespace sporec::simulator
