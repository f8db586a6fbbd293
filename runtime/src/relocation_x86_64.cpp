#include <elf.h>

#include "relocation.h"

namespace sporec {

const uint16_t kElfMachine = EM_X86_64;

const uint8_t kStubCode[8] = {0xff, 0x25, 0x02, 0, 0, 0, 0x0f, 0x0b};  // jmp *2(%rip); ud2

void apply(const Fixup &fixup) {
  switch (fixup.type) {
    case R_X86_64_64:
      return fixup.write<uint64_t>(fixup.target);
    case R_X86_64_PC64:
      return fixup.write<uint64_t>(fixup.target - fixup.address());
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
      return fixup.write<int32_t>(fixup.fit(fixup.target - fixup.address(), 32));
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
      return fixup.write<int32_t>(fixup.fit(fixup.slot - fixup.address(), 32));
    default:
      fixup.fail("is not supported");
  }
}

}  // namespace sporec
