// The errors that the runtime reports.
#pragma once

#include <new>
#include <sstream>
#include <stdexcept>
#include <string>

namespace sporec {

template <typename... Parts>
std::string join(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

// Rejects bad input, with the parts as the message.
template <typename... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
  throw std::invalid_argument(join(parts...));
}

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(size_t bytes) : message_(join("cannot allocate ", bytes, " bytes")) {}
  const char *what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

}  // namespace sporec
