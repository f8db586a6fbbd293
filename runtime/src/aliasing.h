// Compiled code assumes that an argument which it overwrites shares memory with no other.
#pragma once

#include <cstddef>
#include <vector>

#include "mapping.h"

namespace sporec {

// Points each argument that overlaps an updated one at a copy, and returns the copies. Refuses two
// updated arguments that overlap, for which no answer is right.
std::vector<Mapping> separate_arguments(std::vector<void *> &arguments,
                                        const std::vector<size_t> &bytes,
                                        const std::vector<size_t> &updated);

}  // namespace sporec
