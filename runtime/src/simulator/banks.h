// Counts the bank conflicts of shared memory.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "common.h"

namespace sporec::simulator {

// Lanes run one after another, so this puts a warp's accesses together again: the nth time that
// each lane passes an op, since the warp last met, makes one access.
class Banks {
 public:
  struct Count {
    uint64_t accesses, conflicts;
  };

  void note(Site site, uint32_t lane, uint32_t offset);
  void count_warp();

  std::array<Count, 2> counts{};  // outside the main loop, and in it

 private:
  struct Access {
    uint32_t lanes, offsets[kLanes];
  };
  struct Op {
    Site site;
    uint32_t passes[kLanes];
    std::vector<Access> accesses;
  };

  static uint32_t conflicts(const Access &access, uint32_t width);

  std::map<uint32_t, Op> ops_;  // by place
};

}  // namespace sporec::simulator
