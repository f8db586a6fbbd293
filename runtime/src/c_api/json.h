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

// Values are copied and read by recursion. The parser's own callback could tell the depth, but
// with one it takes quadratic time over a list of objects.
inline void require_shallow(std::string_view text) {
  constexpr ptrdiff_t kDeepest = 300;  // a plan takes two levels for each of its 128 loops
  ptrdiff_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    at += c == '\\';
    in_string ^= c == '"';
    if (!in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > kDeepest)
      refuse("the metadata is malformed (its JSON nests more than ", kDeepest, " deep)");
  }
}

inline Json parse_json(std::string_view text) {
  require_shallow(text);
  return Json::parse(without_lone_surrogates(std::string(text)));
}

}  // namespace sporec
