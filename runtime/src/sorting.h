#pragma once

#include <cstdint>

namespace sporec {

// `words` holds `size` keys, and then room for four times as many. Replaces the first `count` keys
// (at least one) with the positions of the smallest, in order. Equal keys keep their order.
void arg_sort(uint64_t *words, int64_t size, int64_t count);

// One of `parts` calls that share such a sort of all the keys, each on its own copy of them. Writes
// the positions of one stretch of the order, whose start and length follow the keys. The stretches
// are about equally long, however often keys repeat.
void arg_sort_part(uint64_t *words, int64_t size, int64_t part, int64_t parts);

}  // namespace sporec
