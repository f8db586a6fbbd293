#include "loader.h"

#include <sys/mman.h>

#include <cstring>

#include "elf_object.h"
#include "error.h"
#include "relocation.h"

namespace sporec {
namespace {

using Use = ElfObject::Use;
using Kind = ElfObject::Symbol::Kind;

constexpr size_t kStubBytes = sizeof kStubCode + sizeof(uint64_t);
constexpr size_t kMaxSegmentBytes = size_t{1} << 30;  // two of them are in reach of 32 bits

class Segment {
 public:
  size_t allocate(size_t bytes, size_t alignment) {
    const size_t offset = round_up(size_, alignment);
    size_ = offset + bytes;
    if (size_ > kMaxSegmentBytes) refuse("the plan's code exceeds ", kMaxSegmentBytes, " bytes");
    return offset;
  }

  size_t size() const { return round_up(size_, page_size()); }

 private:
  size_t size_ = 0;
};

// An object that has been given its offsets in the two segments.
class PlacedObject {
 public:
  PlacedObject(std::string_view bytes, CodeImage::Provider provider, Segment &code, Segment &data)
      : object_(read_elf_object(bytes, kElfMachine)), provider_(provider) {
    for (const auto &section : object_.sections) {
      Segment &segment = section.use == Use::Code ? code : data;
      offsets_.push_back(segment.allocate(section.contents.size(), section.alignment));
    }
    size_t externals = 0;
    for (const auto &symbol : object_.symbols) externals += symbol.kind == Kind::External;
    stubs_ = code.allocate(externals * kStubBytes, kStubBytes);
    got_ = data.allocate(object_.symbols.size() * sizeof(uint64_t), sizeof(uint64_t));
  }

  // Writes the object into the segments, and returns the function called `entry`.
  KernelFunction load(uint8_t *code, uint8_t *data, std::string_view entry) const {
    const std::vector<uint8_t *> sections = copy_sections(code, data);
    auto *got = reinterpret_cast<uint64_t *>(data + got_);
    resolve_symbols(sections, code + stubs_, got);
    for (const auto &[section, offset, type, symbol, addend] : object_.relocations)
      apply({type, object_.symbols[symbol].name, sections[section] + offset,
             object_.sections[section].contents.size() - offset, got[symbol] + addend,
             reinterpret_cast<uintptr_t>(got + symbol) + addend});
    for (size_t i = 0; i < object_.symbols.size(); ++i)
      if (object_.symbols[i].is_function && object_.symbols[i].name == entry)
        return reinterpret_cast<KernelFunction>(got[i]);
    refuse("the code does not define this function");
  }

 private:
  std::vector<uint8_t *> copy_sections(uint8_t *code, uint8_t *data) const {
    std::vector<uint8_t *> starts;
    for (size_t i = 0; i < offsets_.size(); ++i) {
      const auto &section = object_.sections[i];
      starts.push_back((section.use == Use::Code ? code : data) + offsets_[i]);
      if (!section.contents.empty())
        std::memcpy(starts[i], section.contents.data(), section.contents.size());
    }
    return starts;
  }

  // Fills the GOT with every symbol's address. That of a provided function is its stub.
  void resolve_symbols(const std::vector<uint8_t *> &sections, uint8_t *stub, uint64_t *got) const {
    for (const auto &symbol : object_.symbols) {
      const uint8_t *address = nullptr;
      if (symbol.kind == Kind::Defined) {
        address = sections[symbol.section] + symbol.offset;
      } else if (symbol.kind == Kind::External) {
        const uint64_t function = provider_(symbol.name);
        std::memcpy(stub, kStubCode, sizeof kStubCode);
        std::memcpy(stub + sizeof kStubCode, &function, sizeof function);
        address = stub;
        stub += kStubBytes;
      }
      *got++ = reinterpret_cast<uintptr_t>(address);
    }
  }

  ElfObject object_;
  CodeImage::Provider provider_;
  std::vector<size_t> offsets_;  // of each section, in its segment
  size_t stubs_, got_;
};

template <typename Step>
void for_each_kernel(const std::vector<Kernel> &kernels, Step step) {
  for (size_t i = 0; i < kernels.size(); ++i) {
    try {
      step(i);
    } catch (const std::invalid_argument &error) {
      refuse("kernel '", kernels[i].symbol, "': ", error.what());
    }
  }
}

}  // namespace

CodeImage::CodeImage(const std::vector<Kernel> &kernels, Provider provider) {
  Segment code, data;
  std::vector<PlacedObject> objects;
  for_each_kernel(kernels, [&](size_t i) {
    objects.emplace_back(kernels[i].code, provider, code, data);
  });

  memory_ = Mapping(code.size() + data.size());
  uint8_t *const start = memory_.data(), *const code_end = start + code.size();
  for_each_kernel(kernels, [&](size_t i) {
    functions_.push_back(objects[i].load(start, code_end, kernels[i].symbol));
  });
  __builtin___clear_cache(reinterpret_cast<char *>(start), reinterpret_cast<char *>(code_end));
  memory_.protect(0, code.size(), PROT_READ | PROT_EXEC);
  memory_.protect(code.size(), data.size(), PROT_READ);
}

}  // namespace sporec
