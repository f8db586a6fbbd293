// What the loader needs from an architecture. The build picks one relocation_*.cpp.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "error.h"

namespace sporec {

// A place in loaded code or data that must be given an address.
struct Fixup {
  uint32_t type;
  std::string_view symbol;
  uint8_t *place;
  uint64_t room;    // bytes from `place` to the end of its section
  uint64_t target;  // the symbol's address plus the addend
  uint64_t slot;    // the address of the symbol's entry in the GOT, plus the addend

  uint64_t address() const { return reinterpret_cast<uintptr_t>(place); }

  template <typename Word>
  Word read() const {
    require_room(sizeof(Word));
    Word word;
    std::memcpy(&word, place, sizeof word);
    return word;
  }

  template <typename Word>
  void write(Word word) const {
    require_room(sizeof word);
    std::memcpy(place, &word, sizeof word);
  }

  // `distance`, which must fit in a signed field of `bits`.
  int64_t fit(uint64_t distance, int bits) const {
    if ((distance + (uint64_t{1} << (bits - 1))) >> bits != 0) fail("is out of range");
    return static_cast<int64_t>(distance);
  }

  [[noreturn]] void fail(const char *why) const {
    refuse("relocation type ", type, " against '", symbol, "' ", why);
  }

 private:
  void require_room(uint64_t bytes) const {
    if (bytes > room) fail("lies outside its section");
  }
};

extern const uint16_t kElfMachine;

// A jump to the address in the eight bytes that follow. The C library lies too far away for a
// kernel's direct calls.
extern const uint8_t kStubCode[8];

void apply(const Fixup &fixup);

}  // namespace sporec
