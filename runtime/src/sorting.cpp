#include "sorting.h"

#include <algorithm>
#include <utility>

namespace sporec {
namespace {

constexpr int64_t kFewestForRadix = 96, kFewestForWideDigits = 4096;
constexpr int64_t kRadixShare = 32;  // for less than one key in this many, a heap is faster
constexpr int64_t kSamplesPerPart = 128;
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

struct Entry {
  uint64_t key;
  uint64_t position;

  unsigned __int128 joined() const { return static_cast<unsigned __int128>(key) << 64 | position; }
  bool operator<(const Entry &other) const { return joined() < other.joined(); }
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

// One pass for each digit in which the keys differ. Returns the array that holds the result.
template <int kBits>
Entry *sort_by_digits(Entry *entries, Entry *spare, int64_t size) {
  constexpr uint64_t kMask = (1 << kBits) - 1;
  uint64_t differing = 0;
  for (int64_t at = 0; at < size; ++at) differing |= entries[at].key ^ entries->key;
  while (differing) {
    const int shift = __builtin_ctzll(differing);
    differing &= ~(kMask << shift);
    int64_t next[kMask + 1] = {}, total = 0;
    for (int64_t at = 0; at < size; ++at) ++next[entries[at].key >> shift & kMask];
    for (int64_t &start : next) total += std::exchange(start, total);
    for (int64_t at = 0; at < size; ++at) {
      spare[next[entries[at].key >> shift & kMask]++] = entries[at];
    }
    std::swap(entries, spare);
  }
  return entries;
}

Entry *radix_sort(Entry *entries, Entry *spare, int64_t size) {
  return (size < kFewestForWideDigits ? sort_by_digits<8> : sort_by_digits<11>)(entries, spare, size);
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

void arg_sort_part(uint64_t *words, int64_t size, int64_t part, int64_t parts) {
  Entry *entries = reinterpret_cast<Entry *>(words + size);
  // Every part finds the same bounds. The sample is spread by a hash, since keys come in patterns.
  const int64_t sampled = std::min(size, kSamplesPerPart * parts);
  for (int64_t at = 0; at < sampled; ++at) {
    const uint64_t position = (at * kGoldenRatio >> 16) % size;
    entries[at] = {words[position], position};
  }
  std::sort(entries, entries + sampled);
  const Entry low = part ? entries[sampled * part / parts] : Entry{0, 0};
  const Entry high = part + 1 < parts ? entries[sampled * (part + 1) / parts] : Entry{~0ul, ~0ul};

  int64_t start = 0, count = 0;
  for (int64_t at = 0; at < size; ++at) {  // with no branch, which would be a coin's toss
    const Entry entry = {words[at], static_cast<uint64_t>(at)};
    const bool is_below = entry < low;
    entries[count] = entry;
    start += is_below;
    count += !is_below & (entry < high);
  }
  entries = radix_sort(entries, entries + size, count);
  for (int64_t at = 0; at < count; ++at) words[start + at] = entries[at].position;
  words[size] = start;
  words[size + 1] = count;
}

}  // namespace sporec
