// What tensor cores multiply, and how they add.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include "../half.h"

namespace sporec::simulator {

constexpr uint32_t kTf32Bits = ~0u << 13;

template <typename T>
T from_bits(uint32_t bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// The types of elements: how many a register holds, and the value of the one in its low bits.
struct F16 {
  static constexpr uint32_t kPerWord = 2;
  static inline const std::vector<float> kValues = [] {
    std::vector<float> values(1 << 16);
    for (uint32_t i = 0; i < values.size(); ++i) values[i] = f16_to_f32(from_bits<Bits16>(i));
    return values;
  }();
  static float value(uint32_t bits) { return kValues[bits & 0xffff]; }
};

struct BF16 {
  static constexpr uint32_t kPerWord = 2;
  static float value(uint32_t bits) { return from_bits<float>(bits << 16); }
};

struct TF32 {
  static constexpr uint32_t kPerWord = 1;
  static float value(uint32_t bits) { return from_bits<float>(bits & kTf32Bits); }
};

// A sum of 32 products of bytes is below 2^24, and so exact in a float.
template <typename Integer>
struct Byte {
  static constexpr uint32_t kPerWord = 4;
  static float value(uint32_t bits) { return Integer(bits); }
};
using S8 = Byte<int8_t>;
using U8 = Byte<uint8_t>;

// The ways to add a sum of products to the accumulator.
inline float add_float(uint32_t accumulator, float sum) {
  return from_bits<float>(accumulator) + sum;
}
inline uint32_t add_wrapping(uint32_t accumulator, float sum) {
  return accumulator + int32_t(sum);
}
inline int32_t add_saturating(uint32_t accumulator, float sum) {
  using Limits = std::numeric_limits<int32_t>;
  return std::clamp<int64_t>(int32_t(accumulator) + int64_t(sum), Limits::min(), Limits::max());
}

}  // namespace sporec::simulator
