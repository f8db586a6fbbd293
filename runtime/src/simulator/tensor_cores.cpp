// ldmatrix, mma.sync and the rounding to TF32.
//
// A fragment is made of tiles with 8 rows of 16 bytes. Each tile takes one register in every lane,
// and lane i holds word i % 4 of row i / 4.
#include <cstring>

#include "elements.h"
#include "hooks.h"

namespace sporec::simulator {
namespace {

constexpr uint32_t kTileRows = 8, kRowWords = 4;

// Lane i has the address of row i % 8 of tile i / 8 as its operand.
template <uint32_t kTiles, bool kTransposes>
void deal_tiles(Thread *warp, uint32_t) {
  for (uint32_t tile = 0; tile < kTiles; ++tile) {
    uint16_t rows[kTileRows][kTileRows];
    for (uint32_t row = 0; row < kTileRows; ++row)
      std::memcpy(rows[row], warp[tile * kTileRows + row].operands, sizeof rows[row]);
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      const uint32_t row = lane / kRowWords, column = lane % kRowWords * 2;
      const uint32_t low = kTransposes ? rows[column][row] : rows[row][column];
      const uint32_t high = kTransposes ? rows[column + 1][row] : rows[row][column + 1];
      static_cast<uint32_t *>(warp[lane].result)[tile] = low | high << 16;
    }
  }
}

template <uint32_t kTiles, bool kTransposes>
void load_matrix(Block &block, Site site, const Address &address, uint32_t &registers) {
  static constexpr WarpOp op{"ldmatrix", deal_tiles<kTiles, kTransposes>};
  const uint32_t thread = block.thread_index();
  const uint8_t *row = nullptr;
  if (thread % kLanes < kTiles * kTileRows)
    row = block.memory.shared<Use::ReadByWarp>(address, site, thread);
  block.wait_for_lanes(site, op, kAllLanes, row, &registers);
}

struct Fragments {
  uint32_t a[4];  // tiles of the 16 rows: top left, bottom left, top right, bottom right
  uint32_t b[2];  // tiles of the 8 columns: the first half of k, and the second
  uint32_t c[4];  // two neighbours in a row of the top half, and the two 8 rows below
};

template <typename A, typename B, auto kAdd>
void multiply(Thread *warp, uint32_t) {
  constexpr uint32_t kPerWord = A::kPerWord, kDepth = 2 * kRowWords * kPerWord;
  const auto fragments = [&](uint32_t lane) -> const Fragments & {
    return *static_cast<const Fragments *>(warp[lane].operands);
  };
  float a[kDepth][16], b[kDepth][8];
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const Fragments &held = fragments(lane);
    for (uint32_t half = 0; half < 2; ++half) {
      for (uint32_t i = 0; i < kPerWord; ++i) {
        const uint32_t k = (half * kRowWords + lane % kRowWords) * kPerWord + i;
        const uint32_t line = lane / kRowWords, shift = i * 32 / kPerWord;
        a[k][line] = A::value(held.a[2 * half] >> shift);
        a[k][line + kTileRows] = A::value(held.a[2 * half + 1] >> shift);
        b[k][line] = B::value(held.b[half] >> shift);
      }
    }
  }
  using Quad = float __attribute__((vector_size(16)));
  Quad sums[8][4] = {};  // by column, and then row
  for (uint32_t column = 0; column < 8; ++column) {
    for (uint32_t k = 0; k < kDepth; ++k) {
      for (uint32_t quad = 0; quad < 4; ++quad) {
        Quad rows;
        std::memcpy(&rows, &a[k][4 * quad], sizeof rows);
        sums[column][quad] += rows * b[k][column];
      }
    }
  }
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    auto *result = static_cast<decltype(kAdd(0, 0)) *>(warp[lane].result);
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t row = lane / 4 + i / 2 * kTileRows, column = lane % 4 * 2 + i % 2;
      result[i] = kAdd(fragments(lane).c[i], sums[column][row / 4][row % 4]);
    }
  }
}

template <typename A, typename B, auto kAdd>
void mma(Block &block, Site site, const Fragments &operands, uint32_t &registers) {
  static constexpr WarpOp op{"mma.sync", multiply<A, B, kAdd>};
  block.wait_for_lanes(site, op, kAllLanes, &operands, &registers);
}

// To the nearest, with ties away from zero.
void round_to_tf32(Block &, Site, const uint32_t &bits, uint32_t &result) {
  const bool is_nan = bits << 1 > 0xff000000;
  result = (is_nan ? 0x7fffffff : bits + (1 << 12)) & kTf32Bits;
}

}  // namespace

Hooks tensor_core_hooks() {
  return {
      {"ldmatrix.x1", hook<load_matrix<1, false>>()},
      {"ldmatrix.x2", hook<load_matrix<2, false>>()},
      {"ldmatrix.x4", hook<load_matrix<4, false>>()},
      {"ldmatrix.x1.trans", hook<load_matrix<1, true>>()},
      {"ldmatrix.x2.trans", hook<load_matrix<2, true>>()},
      {"ldmatrix.x4.trans", hook<load_matrix<4, true>>()},
      {"mma.f16.f16", hook<mma<F16, F16, add_float>>()},
      {"mma.bf16.bf16", hook<mma<BF16, BF16, add_float>>()},
      {"mma.tf32.tf32", hook<mma<TF32, TF32, add_float>>()},
      {"mma.s8.s8", hook<mma<S8, S8, add_wrapping>>()},
      {"mma.s8.u8", hook<mma<S8, U8, add_wrapping>>()},
      {"mma.u8.s8", hook<mma<U8, S8, add_wrapping>>()},
      {"mma.u8.u8", hook<mma<U8, U8, add_wrapping>>()},
      {"mma.s8.s8.satfinite", hook<mma<S8, S8, add_saturating>>()},
      {"mma.s8.u8.satfinite", hook<mma<S8, U8, add_saturating>>()},
      {"mma.u8.s8.satfinite", hook<mma<U8, S8, add_saturating>>()},
      {"mma.u8.u8.satfinite", hook<mma<U8, U8, add_saturating>>()},
      {"cvt.rna.tf32", hook<round_to_tf32>()},
  };
}

}  // namespace sporec::simulator
