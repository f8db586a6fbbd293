// Memory taken straight from the kernel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sporec {

constexpr size_t round_up(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

size_t page_size();

// Throws OutOfMemory if the machine could never hold this much. An overcommitting kernel would
// grant it, and kill the process when it is touched.
void require_possible(size_t bytes);

// Zeroed, page-aligned, writable memory. A large mapping lies on huge pages.
class Mapping {
 public:
  Mapping() = default;
  explicit Mapping(size_t bytes);
  Mapping(Mapping &&other) noexcept;
  Mapping &operator=(Mapping &&other) noexcept;
  ~Mapping();

  uint8_t *data() const { return data_; }
  size_t size() const { return size_; }

  // Makes room for `bytes`. Growing loses the contents.
  void reserve(size_t bytes) {
    if (bytes > size_) *this = Mapping(bytes);
  }

  // These three change what lies at the addresses, at once for all threads.
  bool show_file(int descriptor, size_t bytes);  // false if the file cannot be mapped
  void take_pages(Mapping other);                // which has the same size
  void clear() noexcept;

  // Sets the PROT_ flags of the pages from `offset`, which is a multiple of the page size.
  void protect(size_t offset, size_t bytes, int protection);

 private:
  uint8_t *data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sporec
