// Shapes and dtypes, where there is no numpy.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "error.h"

namespace sporec {

enum class Kind { Bool, Signed, Unsigned, Float, Bfloat };

struct Dtype {
  const char *name;
  Kind kind;
  size_t bytes;
};

inline Dtype dtype_named(std::string_view name) {
  static constexpr Dtype dtypes[] = {
      {"bool", Kind::Bool, 1},       {"int8", Kind::Signed, 1},
      {"int16", Kind::Signed, 2},    {"int32", Kind::Signed, 4},
      {"int64", Kind::Signed, 8},    {"uint8", Kind::Unsigned, 1},
      {"uint16", Kind::Unsigned, 2}, {"uint32", Kind::Unsigned, 4},
      {"uint64", Kind::Unsigned, 8}, {"float16", Kind::Float, 2},
      {"float32", Kind::Float, 4},   {"float64", Kind::Float, 8},
      {"bfloat16", Kind::Bfloat, 2},
  };
  for (const Dtype &dtype : dtypes)
    if (name == dtype.name) return dtype;
  refuse("the plan names the unknown dtype '", name, "'");
}

struct TensorSpec {
  std::vector<int64_t> shape;
  Dtype dtype;
  size_t bytes;
};

}  // namespace sporec
