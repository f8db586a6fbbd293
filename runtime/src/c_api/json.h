// Parses what Python's json module wrote.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "error.h"

namespace sporec {

using Json = nlohmann::ordered_json;  // a dict of outputs has an order

// Python writes a byte of a file name that is not UTF-8 as a lone surrogate, which the parser
// would refuse. Each becomes the replacement character.
inline std::string without_lone_surrogates(std::string text) {
  const auto is_among = [&](size_t at, std::string_view second_digits) {
    return at + 6 <= text.size() && text.compare(at, 3, "\\ud") == 0 &&
           second_digits.find(text[at + 3]) != second_digits.npos;
  };
  for (size_t at = 0; (at = text.find('\\', at)) != text.npos; at += 2) {
    if (is_among(at, "89ab") && is_among(at + 6, "cdef"))
      at += 6;
    else if (is_among(at, "89abcdef"))
      text.replace(at, 6, "\\ufffd");
  }
  return text;
}

inline Json parse_json(std::string_view text) {
  constexpr int kDeepest = 1000;  // values are copied and read by recursion
  const auto limit_depth = [](int depth, Json::parse_event_t, Json &) {
    if (depth > kDeepest) refuse("the metadata is malformed (nested too deeply)");
    return true;
  };
  return Json::parse(without_lone_surrogates(std::string(text)), limit_depth);
}

}  // namespace sporec
