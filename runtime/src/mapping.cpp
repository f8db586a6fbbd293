#include "mapping.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "error.h"
#include "host.h"

namespace sporec {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t memory_and_swap() {
  struct sysinfo info {};
  sysinfo(&info);
  const size_t memory = std::min<double>(info.totalram * info.mem_unit, memory_quota());
  return memory + info.totalswap * info.mem_unit;
}

}  // namespace

size_t page_size() { return sysconf(_SC_PAGESIZE); }

void require_possible(size_t bytes) {
  static const size_t limit = memory_and_swap();
  if (bytes > limit) throw OutOfMemory(bytes);
}

Mapping::Mapping(size_t bytes) {
  if (bytes == 0) return;
  require_possible(bytes);
  const bool huge = bytes >= kHugePage / 2;
  const size_t alignment = huge ? kHugePage : page_size();
  const size_t size = round_up(bytes, alignment);
  const size_t slack = alignment - page_size();
  void *start =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw OutOfMemory(bytes);

  const auto address = reinterpret_cast<uintptr_t>(start);
  const size_t before = round_up(address, alignment) - address;
  data_ = static_cast<uint8_t *>(start) + before;
  size_ = size;
  if (before > 0) munmap(start, before);
  if (before < slack) munmap(data_ + size, slack - before);
  if (huge) madvise(data_, size_, MADV_HUGEPAGE);  // advice: small pages are right too
}

Mapping::Mapping(Mapping &&other) noexcept { *this = std::move(other); }

Mapping &Mapping::operator=(Mapping &&other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Mapping::~Mapping() {
  if (data_) munmap(data_, size_);
}

bool Mapping::show_file(int descriptor, size_t bytes) {
  if (mmap(data_, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, descriptor, 0) != data_)
    return false;
  madvise(data_, bytes, MADV_HUGEPAGE);  // for what is not yet in the page cache
  return true;
}

void Mapping::take_pages(Mapping other) {
  if (mremap(other.data_, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, data_) != data_)
    throw OutOfMemory(size_);
  other.data_ = nullptr;
}

void Mapping::clear() noexcept {
  constexpr int kFlags = MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS | MAP_NORESERVE;
  mmap(data_, size_, PROT_READ | PROT_WRITE, kFlags, -1, 0);
}

void Mapping::protect(size_t offset, size_t bytes, int protection) {
  if (bytes > 0 && mprotect(data_ + offset, bytes, protection) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot protect loaded code");
}

}  // namespace sporec
