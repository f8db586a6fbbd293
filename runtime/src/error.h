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
template <typename Error = std::invalid_argument, typename... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
  throw Error(join(parts...));
}

// Input that is sound, but for another machine or another runtime.
class Unsupported : public std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(size_t bytes) : message_(join("cannot allocate ", bytes, " bytes")) {}
  const char *what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

}  // namespace sporec
