#include "host_call.h"

#include <cstdio>
#include <cstring>
#include <limits>
#include <sstream>

#include "half.h"

namespace sporec {
namespace {

constexpr size_t kMostElements = 1000;  // numpy's thresholds
constexpr int64_t kEdge = 3;

template <typename T>
std::string digits(uint64_t bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(std::numeric_limits<T>::digits10 + 1);
  text << value;
  return text.str();
}

std::string element_text(const char *data, const Dtype &dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, data, dtype.bytes);
  const int unused = 64 - 8 * dtype.bytes;
  switch (dtype.kind) {
    case Kind::Bool: return bits ? "True" : "False";
    case Kind::Unsigned: return digits<uint64_t>(bits);
    case Kind::Signed: return digits<int64_t>(static_cast<int64_t>(bits << unused) >> unused);
    case Kind::Bfloat: return digits<float>(bits << 16);
    case Kind::Float: break;
  }
  if (dtype.bytes == 2) {
    Bits16 half{};
    std::memcpy(&half, data, dtype.bytes);
    const float widened = f16_to_f32(half);
    std::memcpy(&bits, &widened, sizeof widened);
  }
  return dtype.bytes == 8 ? digits<double>(bits) : digits<float>(bits);
}

// A number or nested lists. A large tensor shows only its corners.
std::string tensor_text(const TensorSpec &spec, size_t axis, const char *data, size_t bytes) {
  if (bytes == 0) return "[]";
  if (axis == spec.shape.size()) return element_text(data, spec.dtype);
  const int64_t size = spec.shape[axis];
  const bool is_cut = spec.bytes > kMostElements * spec.dtype.bytes && size > 2 * kEdge;
  std::string text = "[";
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) text += ", ";
    if (is_cut && i == kEdge) text += "..., ", i = size - kEdge;
    text += tensor_text(spec, axis + 1, data + i * (bytes / size), bytes / size);
  }
  return text + "]";
}

}  // namespace

void HostCall::operator()(void *const *buffers) const {
  std::string message = texts[0];
  for (size_t at = 1; at < texts.size(); ++at) {
    const auto *data = static_cast<const char *>(buffers[at]);
    message += tensor_text(operands[at], 0, data, operands[at].bytes) + texts[at];
  }
  if (function == Function::Raise) throw RaisedByModel(message);
  if (function == Function::Print) std::fwrite(message.data(), 1, message.size(), stdout);
  if (operands[0].bytes > 0) std::memmove(buffers[operands.size()], buffers[0], operands[0].bytes);
}

}  // namespace sporec
