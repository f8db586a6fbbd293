#include "elf_object.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "error.h"

namespace sporec {
namespace {

using Use = ElfObject::Use;
using Kind = ElfObject::Symbol::Kind;

constexpr uint64_t kMaxAlignment = 4096;

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    refuse("the ELF object is truncated or damaged");
  return bytes.substr(offset, size);
}

// Copies, because the bytes need not be aligned.
template <typename Record>
std::vector<Record> records(std::string_view bytes) {
  if (bytes.size() % sizeof(Record) != 0) refuse("an ELF table ends within an entry");
  std::vector<Record> all(bytes.size() / sizeof(Record));
  if (!all.empty()) std::memcpy(all.data(), bytes.data(), bytes.size());
  return all;
}

template <typename T>
const T &entry(const std::vector<T> &table, uint64_t index, const char *what) {
  if (index >= table.size()) refuse("the ELF object has no ", what, " ", index);
  return table[index];
}

// Names end up in messages, so they are held to printable ASCII.
std::string_view name_at(std::string_view strings, uint64_t offset) {
  const size_t end = strings.find('\0', offset);
  if (end == std::string_view::npos) refuse("an ELF name lies outside its table");
  const std::string_view name = strings.substr(offset, end - offset);
  if (!std::all_of(name.begin(), name.end(), [](char c) { return c >= ' ' && c <= '~'; }))
    refuse("an ELF name is not printable");
  return name;
}

class Reader {
 public:
  Reader(std::string_view bytes, uint16_t machine) : bytes_(bytes) {
    if (bytes.substr(0, SELFMAG) != ELFMAG) refuse("the code is not an ELF object");
    const auto file = records<Elf64_Ehdr>(slice(bytes, 0, sizeof(Elf64_Ehdr)))[0];
    if (file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_ident[EI_DATA] != ELFDATA2LSB ||
        file.e_type != ET_REL || file.e_shentsize != sizeof(Elf64_Shdr))
      refuse("the code is not a relocatable little-endian 64-bit ELF object");
    if (file.e_machine != machine)
      refuse("the code is for another architecture (ELF machine ", file.e_machine, ")");
    headers_ = records<Elf64_Shdr>(slice(bytes, file.e_shoff, file.e_shnum * sizeof(Elf64_Shdr)));
    section_names_ = contents(entry(headers_, file.e_shstrndx, "section"));
  }

  ElfObject read() && {
    for (const auto &header : headers_) object_.sections.push_back(read_section(header));
    for (const auto &header : headers_)
      if (header.sh_type == SHT_SYMTAB) read_symbols(header);
    for (const auto &header : headers_)
      if (header.sh_type == SHT_RELA) read_relocations(header);
    return std::move(object_);
  }

 private:
  std::string_view contents(const Elf64_Shdr &header) const {
    return slice(bytes_, header.sh_offset, header.sh_size);
  }

  ElfObject::Section read_section(const Elf64_Shdr &header) const {
    const std::string_view name = name_at(section_names_, header.sh_name);
    if (header.sh_type == SHT_REL) refuse("section '", name, "' has relocations without addends");
    // Kernels never unwind, so their frame tables are of no use.
    if (!(header.sh_flags & SHF_ALLOC) || name == ".eh_frame") return {Use::Ignored, name, {}, 1};
    // Only relocation writes to .data.rel.ro, which holds constant tables of addresses.
    const bool is_mutable = header.sh_flags & SHF_WRITE && name.rfind(".data.rel.ro", 0) != 0;
    if (is_mutable || header.sh_type != SHT_PROGBITS)
      refuse("section '", name, "' is neither code nor constant data");
    const uint64_t alignment = std::max<uint64_t>(header.sh_addralign, 1);
    if (kMaxAlignment % alignment != 0)
      refuse("section '", name, "' has the unsupported alignment ", alignment);
    const Use use = header.sh_flags & SHF_EXECINSTR ? Use::Code : Use::Data;
    return {use, name, contents(header), alignment};
  }

  void read_symbols(const Elf64_Shdr &header) {
    if (!object_.symbols.empty()) refuse("the ELF object has two symbol tables");
    const std::string_view names = contents(entry(headers_, header.sh_link, "section"));
    for (const auto &raw : records<Elf64_Sym>(contents(header))) {
      ElfObject::Symbol &symbol = object_.symbols.emplace_back();
      symbol.name = name_at(names, raw.st_name);
      if (raw.st_shndx == SHN_UNDEF) {
        if (!symbol.name.empty()) symbol.kind = Kind::External;
      } else if (raw.st_shndx < SHN_LORESERVE) {
        const auto &section = entry(object_.sections, raw.st_shndx, "section");
        if (symbol.name.empty()) symbol.name = section.name;
        if (section.use == Use::Ignored) continue;
        if (raw.st_value > section.contents.size())
          refuse("symbol '", symbol.name, "' lies outside its section");
        symbol.kind = Kind::Defined;
        symbol.section = raw.st_shndx;
        symbol.offset = raw.st_value;
        symbol.is_function = ELF64_ST_TYPE(raw.st_info) == STT_FUNC && section.use == Use::Code;
      }
    }
  }

  void read_relocations(const Elf64_Shdr &header) {
    const auto &section = entry(object_.sections, header.sh_info, "section");
    if (section.use == Use::Ignored) return;
    for (const auto &raw : records<Elf64_Rela>(contents(header))) {
      const uint32_t index = ELF64_R_SYM(raw.r_info), type = ELF64_R_TYPE(raw.r_info);
      const auto &symbol = entry(object_.symbols, index, "symbol");
      if (symbol.kind == Kind::Unusable) refuse("symbol '", symbol.name, "' has no address");
      if (raw.r_offset > section.contents.size())
        refuse("a relocation lies outside section '", section.name, "'");
      object_.relocations.push_back({header.sh_info, raw.r_offset, type, index, raw.r_addend});
    }
    // Tables that share their bytes could otherwise cost far more memory than the object's size.
    if (object_.relocations.size() > bytes_.size() / sizeof(Elf64_Rela))
      refuse("the ELF object's relocation tables overlap");
  }

  std::string_view bytes_, section_names_;
  std::vector<Elf64_Shdr> headers_;
  ElfObject object_;
};

}  // namespace

ElfObject read_elf_object(std::string_view bytes, uint16_t machine) {
  return Reader(bytes, machine).read();
}

}  // namespace sporec
