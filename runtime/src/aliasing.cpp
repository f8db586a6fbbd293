#include "aliasing.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "error.h"

namespace sporec {
namespace {

struct Extent {
  uintptr_t begin, end;
  size_t argument;
};

}  // namespace

std::vector<Mapping> separate_arguments(std::vector<void *> &arguments,
                                        const std::vector<size_t> &bytes,
                                        const std::vector<size_t> &updated) {
  if (updated.empty()) return {};
  const auto extent = [&](size_t i) {
    const auto begin = reinterpret_cast<uintptr_t>(arguments[i]);
    return Extent{begin, begin + bytes[i], i};
  };

  std::vector<Extent> written;
  written.reserve(updated.size());
  for (size_t i : updated)
    if (bytes[i] > 0) written.push_back(extent(i));
  std::sort(written.begin(), written.end(),
            [](const Extent &a, const Extent &b) { return a.begin < b.begin; });
  for (size_t i = 1; i < written.size(); ++i) {
    if (written[i].begin < written[i - 1].end) {
      const auto [first, second] = std::minmax(written[i - 1].argument, written[i].argument);
      refuse("arguments ", first, " and ", second, " share memory, and both are updated in place");
    }
  }

  std::vector<Mapping> copies;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (bytes[i] == 0) continue;
    const Extent read = extent(i);
    const auto next = std::partition_point(written.begin(), written.end(),
                                           [&](const Extent &e) { return e.end <= read.begin; });
    if (next == written.end() || next->begin >= read.end || next->argument == i) continue;
    arguments[i] = std::memcpy(copies.emplace_back(bytes[i]).data(), arguments[i], bytes[i]);
  }
  return copies;
}

}  // namespace sporec
