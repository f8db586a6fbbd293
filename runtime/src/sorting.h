#pragma once

#include <cstdint>

namespace sporec {

// `words` holds `size` keys, and then room for four times as many. Replaces the first `count` keys
// (at least one) with the positions of the smallest, in order. Equal keys keep their order.
void arg_sort(uint64_t *words, int64_t size, int64_t count);

}  // namespace sporec
