// Finds races by remembering who has used each byte, so the order of the threads does not matter.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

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
    State *const words = states_.as<State>() + offset / 4, state = words[0];
    const State self = period_ + actor * kKinds;
    if (offset % 4 == 0 && bytes == 4 && step<kUse>(words[0], period_, self)) return kNoRace;
    if (offset % 4 == 0 && bytes == 16 && are_alike(words) && step<kUse>(state, period_, self))
      return std::fill_n(words, 4, state), kNoRace;
    return note_piecewise<kUse>(offset, offset + bytes, self);
  }

  // Moves the uses of a run of `actors` to another shadow, in which they count as one actor's.
  void hand_over(Shadow &to, size_t bytes, uint32_t actors, uint32_t run);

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

  static bool are_alike(const State *four) {
    return ((four[0] ^ four[1]) | (four[0] ^ four[2]) | (four[0] ^ four[3])) == 0;
  }

  template <Use kUse>
  [[gnu::noinline]] State note_piecewise(size_t at, size_t end, State self) {
    while (at < end) {
      State &word = states_.as<State>()[at / 4], *const bytes = bytes_of(at / 4);
      if (at % 4 == 0 && at + 4 <= end && step<kUse>(word, period_, self)) {
        at += 4;
        continue;
      }
      if (word != kSplit) std::fill_n(bytes, 4, std::exchange(word, kSplit));
      if (!step<kUse>(bytes[at % 4], period_, self)) return bytes[at % 4];
      if (++at % 4 == 0 && are_alike(bytes)) word = bytes[0];
    }
    return kNoRace;
  }

  State *bytes_of(size_t word) const { return states_.as<State>() + words_ + 4 * word; }

  size_t words_ = 1024;
  SparseMemory states_{5 * words_ * sizeof(State)};  // of each word, and then of each byte
  State period_ = 0, next_period_ = kKinds;
};

}  // namespace sporec::simulator
