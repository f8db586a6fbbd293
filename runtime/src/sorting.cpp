#include "sorting.h"

#include <algorithm>
#include <utility>

namespace sporec {
namespace {

constexpr int64_t kFewestForRadix = 96;
constexpr int64_t kRadixShare = 32;  // for less than one key in this many, a heap is faster

struct Entry {
  uint64_t key;
  uint64_t position;

  bool operator<(const Entry &other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
};

// Most keys lose to the heap's largest at once, so this costs about one comparison for each.
void select(const uint64_t *keys, int64_t size, Entry *best, int64_t count) {
  std::make_heap(best, best + count);
  for (int64_t at = count; at < size; ++at) {
    if (keys[at] >= best->key) continue;
    std::pop_heap(best, best + count);
    best[count - 1] = {keys[at], static_cast<uint64_t>(at)};
    std::push_heap(best, best + count);
  }
  std::sort_heap(best, best + count);
}

// One pass for each byte in which the keys differ. Returns the array that holds the result.
Entry *radix_sort(Entry *entries, Entry *spare, int64_t size) {
  uint64_t differing = 0;
  for (int64_t at = 0; at < size; ++at) differing |= entries[at].key ^ entries->key;
  for (int shift = 0; shift < 64; shift += 8) {
    if (!(differing >> shift & 255)) continue;
    int64_t next[256] = {}, total = 0;
    for (int64_t at = 0; at < size; ++at) ++next[entries[at].key >> shift & 255];
    for (int64_t &start : next) total += std::exchange(start, total);
    for (int64_t at = 0; at < size; ++at) {
      spare[next[entries[at].key >> shift & 255]++] = entries[at];
    }
    std::swap(entries, spare);
  }
  return entries;
}

}  // namespace

void arg_sort(uint64_t *words, int64_t size, int64_t count) {
  Entry *entries = reinterpret_cast<Entry *>(words + size);
  const bool is_few = count <= size / (size < kFewestForRadix ? 4 : kRadixShare);
  for (int64_t at = 0; at < (is_few ? count : size); ++at) {
    entries[at] = {words[at], static_cast<uint64_t>(at)};
  }
  if (is_few) {
    select(words, size, entries, count);
  } else if (size < kFewestForRadix) {
    std::sort(entries, entries + size);
  } else {
    entries = radix_sort(entries, entries + size, size);
  }
  for (int64_t at = 0; at < count; ++at) words[at] = entries[at].position;
}

}  // namespace sporec
