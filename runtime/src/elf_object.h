// Reads a relocatable ELF object, trusting none of its offsets, sizes or indices.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace sporec {

// Views into the object's bytes, which must outlive this. Every index in it is in range.
struct ElfObject {
  enum class Use { Ignored, Code, Data };

  struct Section {
    Use use = Use::Ignored;
    std::string_view name, contents;
    uint64_t alignment = 1;
  };

  struct Symbol {
    enum class Kind { Unusable, External, Defined } kind = Kind::Unusable;
    std::string_view name;
    bool is_function = false;
    uint32_t section = 0;  // if Defined: a section that is not ignored
    uint64_t offset = 0;   // and at most its size
  };

  struct Relocation {
    uint32_t section;  // not ignored
    uint64_t offset;   // at most the section's size
    uint32_t type;
    uint32_t symbol;  // not Unusable
    int64_t addend;
  };

  std::vector<Section> sections;
  std::vector<Symbol> symbols;
  std::vector<Relocation> relocations;
};

ElfObject read_elf_object(std::string_view bytes, uint16_t machine);

}  // namespace sporec
