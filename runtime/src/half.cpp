#include "half.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace sporec {
namespace {

template <typename To, typename From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// The 15 low bits of the nearest 16-bit float, ties to even.
template <int kFractionBits>
uint32_t narrow_magnitude(uint64_t magnitude) {
  constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  constexpr uint64_t kInfinity = uint64_t{2 * kBias + 1} << kFractionBits;
  constexpr uint64_t kLeadingOne = uint64_t{1} << 52;
  if (magnitude > 0x7ff * kLeadingOne) return kInfinity | 1 << (kFractionBits - 1);  // NaN

  const int exponent = static_cast<int>(magnitude >> 52) - 1023 + kBias;
  const int dropped = 52 - kFractionBits + std::max(0, 1 - exponent);  // subnormals drop more
  if (dropped > 53) return 0;
  const uint64_t significand = magnitude % kLeadingOne + kLeadingOne;
  const uint64_t is_odd = significand >> dropped & 1;
  const uint64_t rounded = (significand + (uint64_t{1} << (dropped - 1)) - 1 + is_odd) >> dropped;
  // The leading one, and any carry from rounding, add themselves to the exponent field.
  const uint64_t exponent_field = std::max(0, exponent - 1);
  return std::min(kInfinity, (exponent_field << kFractionBits) + rounded);
}

template <int kFractionBits>
Bits16 narrow(double value) {
  const auto bits = bit_cast<uint64_t>(value);
  const uint32_t sign = bits >> 63 << 15;
  return bit_cast<Bits16>(sign | narrow_magnitude<kFractionBits>(bits << 1 >> 1));
}

}  // namespace

float f16_to_f32(Bits16 value) {
  const auto bits = bit_cast<uint32_t>(value);
  const uint32_t sign = (bits & 0x8000) << 16, magnitude = bits & 0x7fff;
  if (magnitude < 0x400) return bit_cast<float>(sign | bit_cast<uint32_t>(magnitude * 0x1p-24f));
  const uint32_t exponent_change = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  return bit_cast<float>(sign | ((magnitude << 13) + (exponent_change << 23)));
}

double f16_to_f64(Bits16 value) { return f16_to_f32(value); }
Bits16 f32_to_f16(float value) { return narrow<10>(value); }
Bits16 f64_to_f16(double value) { return narrow<10>(value); }
Bits16 f32_to_bf16(float value) { return narrow<7>(value); }
Bits16 f64_to_bf16(double value) { return narrow<7>(value); }

}  // namespace sporec
