// How the spline kernels find their tile. They are compiled for one ELEMENT at a time: float or
// double, or i32 or i64 for whole numbers in those.
#pragma once

#include "common/kernel.hpp"
// After kernel.hpp, which it builds on.
#include "spline/gpu/table.hpp"

namespace spline {

using Real = Floats<sizeof(ELEMENT) == 8>::Real;
constexpr bool kWhole = !Traits<ELEMENT>::kFloat;

static_assert(kStepCodes == kLanes);

template <class T>
DEVICE T* as_array(u8* part) {
  return in_global_memory(reinterpret_cast<T*>(part));
}

DEVICE Axes shape_of(const View& view) {
  return {{Index(view.shape[0]), Index(view.shape[1]), Index(view.shape[2]), Index(view.shape[3])}};
}

// In values.
DEVICE Axes strides_of(const View& view) {
  Axes strides;
#pragma unroll
  for (int a = 0; a < kAxes; ++a) strides[a] = Index(u64(view.strides[a]) / sizeof(Real));
  return strides;
}

DEVICE Axes shape_of(const TileTask& tile) { return shape_of(tile.task.field.values); }

// The points that are so far apart in the tile.
DEVICE Lattice<Real> lattice_of(const TileTask& tile, const Axes& spacing) {
  const int halvings_left = bit_length(spacing[kRowAxis]) - 1;
  const View& view = tile.lattices[halvings_left ? 2 - halvings_left % 2 : 0];
  Lattice<Real> lattice{as_array<Real>(view.data), strides_of(view)};
  // This wraps only along an axis on which the lattice has one point.
#pragma unroll
  for (int a = 0; a < kRowAxis; ++a) lattice.strides[a] = u32(lattice.strides[a]) * u32(spacing[a]);
  lattice.strides[kRowAxis] = 1;
  return lattice;
}

DEVICE Real& origin_of(const TileTask& tile) {
  return *lattice_of(tile, {{1, 1, 1, Index(1u << halvings(shape_of(tile)[kRowAxis]))}}).values;
}

// A code between two kernels, in 11 bits. The encoder puts its context above them.
struct ShortCode {
  // With these two, the value or the code is among the extras.
  static constexpr u32 kEscape = 0, kFar = 1;
  static constexpr u32 kZero = 1 << 10, kLargest = kZero - 2, kContextShift = 11;

  u32 bits;

  DEVICE static bool holds(Real code) { return absolute(code) <= kLargest; }

  DEVICE static ShortCode of_near(Real code) {
    return {u16(bits_of(code + (3 * largest_code<Real>() + kZero)))};
  }

  // Writes the extra if there is one.
  DEVICE static ShortCode of_any(Real code, Real value, Real& extra) {
    if (holds(code) && !is_escape<Real>(code)) return of_near(code);
    extra = is_escape<Real>(code) ? value : code;
    return {is_escape<Real>(code) ? kEscape : kFar};
  }

  DEVICE bool has_extra() const { return bits <= kFar; }
  DEVICE float near_code() const {
    return bit_cast<float>(bits_of(0x1p23f) | bits) - (0x1p23f + kZero);
  }

  // `extra` is read only if there is one.
  DEVICE u32 token(const Real& extra) const {
    if (!has_extra()) return token_of_code<float>(near_code());
    return bits == kEscape ? kEscapeToken : u32(token_of_code<Real>(extra));
  }
};

// The blocks that share one tile's work.
struct Share {
  u32 tile, own, blocks;

  DEVICE explicit Share(u32 blocks_each)
      : tile(blockIdx.x / blocks_each), own(blockIdx.x % blocks_each), blocks(blocks_each) {}

  // These count only the first `busy` teams of each block.
  DEVICE u32 first_team(u32 busy = kTeams) const { return own * busy + whole_team(); }
  DEVICE u32 teams(u32 busy = kTeams) const { return blocks * busy; }
};

// A block's copy of what a pass needs, which no store to global memory can be taken to change.
template <class Pass>
struct PassContext {
  TileTask tile;
  Pass pass;
  Real step;

  // Every thread of the block must call it. It is also a barrier.
  DEVICE void open(const TileTask& from, const Pass& its_pass, const Real& its_step) {
    if (threadIdx.x == 0) step = its_step;
    copy_words(from, tile);
    copy_together(its_pass, pass);
  }
};

// Where the slots of each token of a table start, as rans::share_slots shares them out. Lane l has
// the tokens from kTokensALane * l on. All lanes of a team must make it together.
struct TableSlots {
  static constexpr int kTokensALane = (token_count<Real>() + kLanes - 1) / kLanes;

  u32 starts[kTokensALane + 1];

  DEVICE explicit TableSlots(const Table& table) {
    u32 weights[kTokensALane], own_total = 0, own_present = 0;
#pragma unroll
    for (int k = 0; k < kTokensALane; ++k) {
      weights[k] = table.weight(token(k));
      own_total += weights[k];
      own_present += weights[k] != 0;
    }
    const u64 total = team_sums(own_total).total;
    const Sums<u32> present = team_sums(own_present);
    const auto claim = [&](int k) { return greater(u64{weights[k]} << kPrecision, total) - total; };
    u64 own_claims = 0;
#pragma unroll
    for (int k = 0; k < kTokensALane; ++k) own_claims += claim(k);
    const Sums<u64> claims = team_sums(own_claims);
    const u64 spare = (1 << kPrecision) - present.total;
    u64 claimed = claims.before;
    u32 earlier = present.before;
#pragma unroll
    for (int k = 0; k <= kTokensALane; ++k) {
      starts[k] = earlier + u32(claimed * spare / claims.total);
      if (k == kTokensALane) break;
      claimed += claim(k);
      earlier += weights[k] != 0;
    }
  }

  DEVICE static int token(int k) { return kTokensALane * lane() + k; }
  DEVICE u32 frequency(int k) const { return starts[k + 1] - starts[k]; }
};

}  // namespace spline
