// The instructions of sm_90a: a warpgroup's barrier, mbarriers, TMA loads and wgmma.
#include <algorithm>
#include <cstring>

#include "elements.h"
#include "hooks.h"

namespace sporec::simulator {
namespace {

constexpr uint32_t kLine = AsyncProxy::kLineBytes, kChunk = 16;

// The swizzle of 128 bytes acts on addresses: bits 7 to 9 flip bits 4 to 6.
Address swizzled(Address address) { return address ^ (address / kLine % 8 * kChunk); }

void group_barrier(Block &block, Site site, const std::array<uint32_t, 2> &operands, Nothing &) {
  const auto [number, threads] = operands;
  if (threads != kGroupThreads) fail("the simulator has no barrier for ", threads, " threads");
  block.wait_for_group(site, number);
}

struct BarrierOperands {
  Address address;
  uint32_t value;
};

// Its use must follow its initialisation, as a read follows a write.
template <Use kUse = Use::Read>
size_t barrier_at(Block &block, Address address, Site site) {
  block.memory.shared<kUse>(address, {8, 8, site.place & ~1u}, block.thread_index());
  return address - kSharedStart;
}

void initialize_barrier(Block &block, Site site, const BarrierOperands &given, Nothing &) {
  block.memory.proxy.initialize(barrier_at<Use::Write>(block, given.address, site), given.value);
}

void arrive(Block &block, Site site, const BarrierOperands &given, Nothing &) {
  const size_t barrier = barrier_at(block, given.address, site);
  block.memory.proxy.arrive(barrier, given.value, block.thread_index());
  block.note_progress();
}

void wait_for_phase(Block &block, Site site, const BarrierOperands &given, Nothing &) {
  const size_t barrier = barrier_at(block, given.address, site);
  while (!block.memory.proxy.has_ended(barrier, given.value, block.thread_index()))
    block.wait_for_progress(site, "an mbarrier");
}

template <size_t kRank>
struct LoadOperands {
  Address destination, map;
  int32_t corner[kRank];
  Address barrier;
};

template <size_t kRank>
void load_box(Block &block, Site site, const LoadOperands<kRank> &given, Nothing &) {
  Memory &memory = block.memory;
  const auto [map, start] = memory.tensor_map(given.map);
  if (map.sizes.size() != kRank) fail("a TMA load has ", kRank, " coordinates, unlike its map");
  if (given.corner[0] * int64_t(map.element_bytes) % kChunk)
    fail("a TMA load starts in the middle of ", kChunk, " bytes");
  const size_t barrier = barrier_at(block, given.barrier, site);
  const uint32_t thread = block.thread_index();
  uint32_t lines = 1;
  for (size_t axis = 1; axis < kRank; ++axis) lines *= map.box[axis];
  const int64_t first = std::max<int64_t>(given.corner[0], 0);
  const int64_t end = std::min<int64_t>(given.corner[0] + int64_t(map.box[0]), map.sizes[0]);
  for (uint32_t line = 0; line < lines; ++line) {
    bool is_inside = first < end;
    Address source = start + first * map.element_bytes;
    for (size_t axis = 1, rest = line; axis < kRank; rest /= map.box[axis++]) {
      const uint64_t at = given.corner[axis] + int64_t(rest % map.box[axis]);
      is_inside &= at < map.sizes[axis];
      source += at * map.strides[axis - 1];
    }
    uint8_t data[kLine] = {};
    if (is_inside) {
      const Site read{uint16_t((end - first) * map.element_bytes), kChunk, site.place};
      std::memcpy(data + (first - given.corner[0]) * map.element_bytes,
                  memory.global<Use::Read>(source, read, thread), read.bytes);
    }
    const Address address = given.destination + line * kLine;
    uint8_t *const to = memory.line(Use::Write, address, [&](size_t offset) {
      return memory.proxy.load(offset, barrier, thread);
    });
    for (uint32_t at = 0; at < kLine; at += kChunk)
      std::memcpy(to + swizzled(address + at) % kLine, data + at, kChunk);
  }
  memory.proxy.deliver(barrier, lines * kLine);
  block.note_progress();
}

// The lanes of a warp meet, and then `kWork` runs once, on what the first gave.
template <typename Operands, void (*kWork)(Block &, Thread *warp, const Operands &)>
void as_warp(Block &block, Site site, const Operands &operands, uint32_t &result) {
  static constexpr WarpOp op{"warpgroup instruction", [](Thread *warp, uint32_t) {
    kWork(Block::running(), warp, *static_cast<const Operands *>(warp->operands));
  }};
  if (block.threads() % kGroupThreads) fail("the block has an incomplete warpgroup");
  block.wait_for_lanes(site, op, kAllLanes, &operands, &result);
}

void nothing(Block &, Thread *, const Nothing &) {}
void do_nothing(Block &, Site, const Nothing &, Nothing &) {}

void fence(Block &block, Thread *, const Nothing &) { block.products().is_fenced = true; }

void commit(Block &block, Thread *, const Nothing &) {
  block.products().groups.push_back(block.products().started);
}

void wait_for_products(Block &block, Thread *, const uint32_t &groups_left) {
  Products &products = block.products();
  if (products.groups.size() <= groups_left) return;
  const auto rest = products.groups.end() - groups_left;
  products.finished = rest[-1];
  products.groups.erase(products.groups.begin(), rest);
  block.memory.proxy.finish_products(block.thread_index() / kLanes, products.finished);
}

void read_sum(Block &block, Site, const Nothing &, Nothing &) {
  Products &products = block.products();
  if (products.finished < products.started) fail("a sum is read before its wgmma has finished");
  products.is_fenced = false;
}

struct ProductOperands {
  uint64_t descriptors[2];
  uint32_t is_transposed[2], columns, adds;
  uint32_t sums[128];
};

// Reads `count` rows of A or columns of B, from `first` on, as [depth][count].
template <typename Element>
void read_factor(Block &block, uint64_t descriptor, bool is_transposed, uint32_t first,
                 uint32_t count, float *values) {
  constexpr uint32_t kBytes = 4 / Element::kPerWord, kDepth = 32 / kBytes, kRun = kChunk / kBytes;
  const auto field = [&](int bit) { return (descriptor >> bit & 0x3fff) << 4; };
  const Address start = field(0), leading = field(16), stride = field(32);
  if (descriptor >> 46 != 1 << 16)
    fail("a descriptor lacks the swizzle of 128 bytes, or has a base");
  Memory &memory = block.memory;
  const uint32_t thread = block.thread_index(), number = block.products().started;
  for (uint32_t k = 0; k < kDepth; k += is_transposed ? 1 : kRun) {
    for (uint32_t i = 0; i < count; i += is_transposed ? kRun : 1) {
      const uint32_t at = first + i, line = is_transposed ? k : at;
      const uint32_t along = (is_transposed ? at : k) * kBytes;
      const Address address = swizzled(start + line / 8 * stride + line % 8 * kLine +
                                       along / kLine * leading + along % kLine);
      const uint8_t *data = memory.line(Use::Read, address / kLine * kLine, [&](size_t offset) {
        return memory.proxy.multiply(offset, thread, number);
      });
      for (uint32_t j = 0; j < kRun; ++j) {
        uint32_t bits = 0;
        std::memcpy(&bits, data + address % kLine + j * kBytes, kBytes);
        values[k * count + i + j * (is_transposed ? 1 : count)] = Element::value(bits);
      }
    }
  }
}

// A warp has 16 of the 64 rows. For each 8 columns, a lane has four sums, as in mma.sync.
template <typename Element, auto kAdd>
void multiply_tiles(Block &block, Thread *warp, const ProductOperands &given) {
  constexpr uint32_t kDepth = 8 * Element::kPerWord;
  if (!block.products().is_fenced) fail("wgmma lacks a wgmma.fence before it");
  ++block.products().started;
  const uint32_t columns = given.columns, top = block.thread_index() % kGroupThreads / kLanes * 16;
  float a[kDepth * 16], b[kDepth * 256], sums[16][256];
  read_factor<Element>(block, given.descriptors[0], given.is_transposed[0], top, 16, a);
  read_factor<Element>(block, given.descriptors[1], given.is_transposed[1], 0, columns, b);
  for (uint32_t row = 0; row < 16; ++row) {
    std::fill_n(sums[row], columns, 0.0f);
    for (uint32_t k = 0; k < kDepth; ++k)
      for (uint32_t i = 0; i < columns; ++i) sums[row][i] += a[k * 16 + row] * b[k * columns + i];
  }
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const auto &own = *static_cast<const ProductOperands *>(warp[lane].operands);
    if (std::memcmp(own.descriptors, given.descriptors, sizeof own.descriptors))
      fail("the lanes of a warp give wgmma different descriptors");
    auto *result = static_cast<decltype(kAdd(0, 0)) *>(warp[lane].result);
    for (uint32_t i = 0; i < columns / 2; ++i) {
      const float sum = sums[lane / 4 + i % 4 / 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2];
      result[i] = kAdd(given.adds ? own.sums[i] : 0, sum);
    }
  }
}

template <typename Element, auto kAdd>
uintptr_t wgmma_hook() {
  return hook<as_warp<ProductOperands, multiply_tiles<Element, kAdd>>>();
}

}  // namespace

Hooks warpgroup_hooks() {
  return {
      {"barrier.group", hook<group_barrier>()},
      {"mbarrier.init", hook<initialize_barrier>()},
      {"mbarrier.arrive", hook<arrive>()},
      {"mbarrier.wait", hook<wait_for_phase>()},
      {"tma.load.2d", hook<load_box<2>>()},
      {"tma.load.3d", hook<load_box<3>>()},
      {"tma.load.4d", hook<load_box<4>>()},
      {"tma.load.5d", hook<load_box<5>>()},
      {"fence.mbarrier_init", hook<do_nothing>()},
      {"setmaxnreg", hook<as_warp<Nothing, nothing>>()},
      {"wgmma.fence", hook<as_warp<Nothing, fence>>()},
      {"wgmma.commit_group", hook<as_warp<Nothing, commit>>()},
      {"wgmma.wait_group", hook<as_warp<uint32_t, wait_for_products>>()},
      {"wgmma.read", hook<read_sum>()},
      {"wgmma.f16", wgmma_hook<F16, add_float>()},
      {"wgmma.bf16", wgmma_hook<BF16, add_float>()},
      {"wgmma.s8", wgmma_hook<S8, add_wrapping>()},
      {"wgmma.u8", wgmma_hook<U8, add_wrapping>()},
  };
}

}  // namespace sporec::simulator
