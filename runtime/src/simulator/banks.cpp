#include "banks.h"

#include <algorithm>

namespace sporec::simulator {

constexpr uint32_t kBanks = 32, kBankBytes = 4, kWidestAccess = 16;

void Banks::note(Site site, uint32_t lane, uint32_t offset) {
  Op &op = ops_[site.place];
  op.site = site;
  const uint32_t pass = op.passes[lane]++;
  if (pass == op.accesses.size()) op.accesses.emplace_back();
  op.accesses[pass].lanes |= 1u << lane;
  op.accesses[pass].offsets[lane] = offset;
}

// A wavefront serves one word of each bank, to as many lanes as 128 bytes would fill.
uint32_t Banks::conflicts(const Access &access, uint32_t width) {
  const uint32_t together = kBanks * kBankBytes / std::max(width, kBankBytes);
  uint32_t extra = 0;
  for (uint32_t first = 0; first < kLanes; first += together) {
    // Aligned accesses that meet in any bank meet in their first, so that alone is counted.
    uint32_t words[kLanes], *end = words, depths[kBanks] = {}, deepest = 1;
    for (uint32_t lane = first; lane < first + together; ++lane) {
      const uint32_t word = access.offsets[lane] / kBankBytes;
      if (!(access.lanes >> lane & 1) || std::find(words, end, word) != end) continue;
      *end++ = word;
      deepest = std::max(deepest, ++depths[word % kBanks]);
    }
    extra += deepest - 1;
  }
  return extra;
}

void Banks::count_warp() {
  for (auto &[place, op] : ops_) {
    // An op takes several instructions if it is too wide, or declares too little alignment.
    const uint32_t limits = op.site.bytes | op.site.alignment | kWidestAccess;
    const uint32_t width = limits & -limits;
    for (Access &access : op.accesses) {
      for (uint32_t done = 0; done < op.site.bytes; done += width) {
        counts[place % 2].accesses += 1;
        counts[place % 2].conflicts += conflicts(access, width);
        for (uint32_t &offset : access.offsets) offset += width;
      }
    }
  }
  ops_.clear();
}

}  // namespace sporec::simulator
