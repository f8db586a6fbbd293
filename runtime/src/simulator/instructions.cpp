// Loads, stores, asynchronous copies, special registers, barriers, shuffles and division.
#include <algorithm>
#include <cstring>

#include "hooks.h"

namespace sporec::simulator {
namespace {

// A load or store stays in the kernel, which only asks for its address on the host.
template <uint8_t *(Memory::*kAccess)(Address, Site, uint32_t)>
uintptr_t access_hook() {
  return reinterpret_cast<uintptr_t>(+[](Address address, Site site) {
    return Block::serve(
        [&](Block &block) { return (block.memory.*kAccess)(address, site, block.thread_index()); });
  });
}

struct Span {
  uint8_t *begin, *end;
};

template <bool kIsConstant>
void array(Block &block, Site, const Span &span, Address &address) {
  address = block.memory.address_of(span.begin, span.end, kIsConstant);
}

template <uint32_t (Block::*kRegister)() const>
void special_register(Block &block, Site, const Nothing &, uint32_t &value) {
  value = (block.*kRegister)();
}

void lane_index(Block &block, Site, const Nothing &, uint32_t &value) {
  value = block.thread_index() % kLanes;
}

void barrier(Block &block, Site site, const Nothing &, Nothing &) { block.wait_at_barrier(site); }

enum class Shuffle { Up, Down, Butterfly, Index };

struct ShuffleOperands {
  uint32_t lanes, value, selector, segment_and_clamp;
};

struct Shuffled {
  uint32_t value;
  bool is_in_range;
};

template <Shuffle kMode>
void exchange(Thread *warp, uint32_t lanes) {
  const auto operands = [&](int lane) {
    return static_cast<const ShuffleOperands *>(warp[lane].operands);
  };
  for (int lane = 0; lane < int{kLanes}; ++lane) {
    if (!(lanes >> lane & 1)) continue;
    const int selector = operands(lane)->selector % kLanes;
    const int clamp = operands(lane)->segment_and_clamp % kLanes;
    const int segment = (operands(lane)->segment_and_clamp >> 8) % kLanes;
    const int limit = (lane & segment) | (clamp & ~segment);
    const int wanted = kMode == Shuffle::Up          ? lane - selector
                       : kMode == Shuffle::Down      ? lane + selector
                       : kMode == Shuffle::Butterfly ? lane ^ selector
                                                     : (lane & segment) | (selector & ~segment);
    const bool is_in_range = kMode == Shuffle::Up ? wanted >= limit : wanted <= limit;
    const int source = is_in_range ? wanted : lane;
    const uint32_t value = lanes >> source & 1 ? operands(source)->value : kPoison * 0x01010101u;
    *static_cast<Shuffled *>(warp[lane].result) = {value, is_in_range};
  }
}

template <Shuffle kMode>
void shuffle(Block &block, Site site, const ShuffleOperands &operands, Shuffled &result) {
  static constexpr WarpOp op{"shfl.sync", exchange<kMode>};
  block.wait_for_lanes(site, op, operands.lanes & block.lanes_of_warp(), &operands, &result);
}

struct CopyOperands {
  Address destination, source;
  uint32_t source_bytes;
};

const uint8_t *read_source(Block &block, const AsyncCopy &copy) {
  if (copy.source_bytes == 0) return nullptr;
  const Site site{copy.source_bytes, copy.site.alignment, copy.site.place};
  return block.memory.global<Use::Read>(copy.source, site, block.thread_index());
}

void start_copy(Block &block, Site site, const CopyOperands &operands, Nothing &) {
  const auto [destination, source, source_bytes] = operands;
  if (source_bytes > site.bytes)
    fail("cp.async of ", site.bytes, " bytes has a source size of ", source_bytes);
  Thread &thread = block.thread();
  thread.copies.push_back(
      {destination, source, site, uint16_t(source_bytes), thread.committed_groups});
  read_source(block, thread.copies.back());
  block.memory.shared<Use::StartCopy>(destination, site, block.thread_index());
}

void commit_copies(Block &block, Site, const Nothing &, Nothing &) {
  ++block.thread().committed_groups;
}

// Data arrives as late as it may.
void wait_for_copies(Block &block, Site, const uint32_t &groups_left, Nothing &) {
  Thread &thread = block.thread();
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group + groups_left < thread.committed_groups;
       ++copy) {
    uint8_t *const data =
        block.memory.shared<Use::EndCopy>(copy->destination, copy->site, block.thread_index());
    std::fill(std::copy_n(read_source(block, *copy), copy->source_bytes, data),
              data + copy->site.bytes, 0);
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

// The host would trap where the GPU gives some value. The operands are two vectors of `site.bytes`,
// padded to a power of two, whose elements have `site.alignment`. The result is the divisor.
template <bool kIsSigned>
void divisor(Block &, Site site, const uint8_t &operands, uint8_t &result) {
  size_t padded = 1;
  while (padded < site.bytes) padded *= 2;
  const uint64_t ones = ~uint64_t{0} >> (64 - 8 * site.alignment);
  for (size_t at = 0; at < site.bytes; at += site.alignment) {
    uint64_t dividend = 0, divisor = 0;
    std::memcpy(&dividend, &operands + at, site.alignment);
    std::memcpy(&divisor, &operands + padded + at, site.alignment);
    if (divisor == 0) fail("an integer is divided by zero");
    if (kIsSigned && divisor == ones && dividend == ones / 2 + 1) fail("a quotient overflows");
  }
  std::memcpy(&result, &operands + padded, site.bytes);
}

}  // namespace

Hooks basic_hooks() {
  return {
      {"ld", access_hook<&Memory::generic<Use::Read>>()},
      {"st", access_hook<&Memory::generic<Use::Write>>()},
      {"ld.shared", access_hook<&Memory::shared<Use::Read>>()},
      {"st.shared", access_hook<&Memory::shared<Use::Write>>()},
      {"table", hook<array<true>>()},
      {"local", hook<array<false>>()},
      {"tid.x", hook<special_register<&Block::thread_index>>()},
      {"ntid.x", hook<special_register<&Block::threads>>()},
      {"ctaid.x", hook<special_register<&Block::index>>()},
      {"nctaid.x", hook<special_register<&Block::blocks>>()},
      {"laneid", hook<lane_index>()},
      {"barrier", hook<barrier>()},
      {"shfl.up", hook<shuffle<Shuffle::Up>>()},
      {"shfl.down", hook<shuffle<Shuffle::Down>>()},
      {"shfl.bfly", hook<shuffle<Shuffle::Butterfly>>()},
      {"shfl.idx", hook<shuffle<Shuffle::Index>>()},
      {"cp.async", hook<start_copy>()},
      {"cp.async.commit_group", hook<commit_copies>()},
      {"cp.async.wait_group", hook<wait_for_copies>()},
      {"divisor.signed", hook<divisor<true>>()},
      {"divisor.unsigned", hook<divisor<false>>()},
  };
}

}  // namespace sporec::simulator
