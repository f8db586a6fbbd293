#include <elf.h>

#include "relocation.h"

namespace sporec {
namespace {

// Puts the low `width` bits of `value` into the instruction, from bit `position` up.
void set_field(const Fixup &fixup, int position, int width, uint64_t value) {
  const uint32_t mask = ((uint32_t{1} << width) - 1) << position;
  fixup.write<uint32_t>((fixup.read<uint32_t>() & ~mask) | (value << position & mask));
}

uint64_t scaled(const Fixup &fixup, uint64_t value, int shift) {
  if (value % (uint64_t{1} << shift) != 0) fixup.fail("is misaligned");
  return value >> shift;
}

// ADRP holds a distance in 4 KiB pages, split over two fields.
void set_page(const Fixup &fixup, uint64_t address) {
  const int64_t pages = fixup.fit((address >> 12) - (fixup.address() >> 12), 21);
  set_field(fixup, 29, 2, pages);
  set_field(fixup, 5, 19, pages >> 2);
}

// ADD, loads and stores hold the offset within that page, in units of the access.
void set_page_offset(const Fixup &fixup, uint64_t address, int shift) {
  set_field(fixup, 10, 12, scaled(fixup, address & 0xfff, shift));
}

}  // namespace

const uint16_t kElfMachine = EM_AARCH64;

const uint8_t kStubCode[8] = {0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6};  // ldr x16, .+8; br x16

void apply(const Fixup &fixup) {
  const uint64_t distance = fixup.target - fixup.address();
  switch (fixup.type) {
    case R_AARCH64_ABS64:
      return fixup.write<uint64_t>(fixup.target);
    case R_AARCH64_PREL64:
      return fixup.write<uint64_t>(distance);
    case R_AARCH64_PREL32:
      return fixup.write<int32_t>(fixup.fit(distance, 32));
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
      return set_field(fixup, 0, 26, scaled(fixup, fixup.fit(distance, 28), 2));
    case R_AARCH64_ADR_PREL_PG_HI21:
      return set_page(fixup, fixup.target);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
      return set_page_offset(fixup, fixup.target, 0);
    case R_AARCH64_LDST16_ABS_LO12_NC:
      return set_page_offset(fixup, fixup.target, 1);
    case R_AARCH64_LDST32_ABS_LO12_NC:
      return set_page_offset(fixup, fixup.target, 2);
    case R_AARCH64_LDST64_ABS_LO12_NC:
      return set_page_offset(fixup, fixup.target, 3);
    case R_AARCH64_LDST128_ABS_LO12_NC:
      return set_page_offset(fixup, fixup.target, 4);
    case R_AARCH64_ADR_GOT_PAGE:
      return set_page(fixup, fixup.slot);
    case R_AARCH64_LD64_GOT_LO12_NC:
      return set_page_offset(fixup, fixup.slot, 3);
    default:
      fixup.fail("is not supported");
  }
}

}  // namespace sporec
