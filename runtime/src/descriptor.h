// An open file.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <system_error>
#include <utility>

#include "error.h"

namespace sporec {

// The system would not open or read a file.
class FileError : public std::system_error {
 public:
  FileError() : std::system_error(errno, std::generic_category()) {}
};

class Descriptor {
 public:
  Descriptor() = default;
  // Takes over what `open` or the like has just returned.
  explicit Descriptor(int number) : number_(number) {
    if (number < 0) throw FileError();
  }
  Descriptor(Descriptor &&other) noexcept { *this = std::move(other); }
  Descriptor &operator=(Descriptor &&other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (*this) close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

  size_t size() const {
    struct stat status;
    if (fstat(number_, &status) != 0) throw FileError();
    if (!S_ISREG(status.st_mode)) refuse("not a regular file");
    return status.st_size;
  }

  // Reads from the start of the file, and returns how many of the bytes it had.
  size_t read(void *target, size_t bytes) const {
    size_t done = 0;
    while (done < bytes) {
      const ssize_t count = pread(number_, static_cast<char *>(target) + done, bytes - done, done);
      if (count == 0) break;
      if (count > 0) done += count;
      if (count < 0 && errno != EINTR) throw FileError();
    }
    return done;
  }

 private:
  int number_ = -1;
};

}  // namespace sporec
