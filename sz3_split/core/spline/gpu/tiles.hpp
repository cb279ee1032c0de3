// How the spline kernels find their tile. They are compiled for one ELEMENT at a time: float or
// double, or i32 or i64 for whole numbers in those.
#pragma once

#include "common/kernel.hpp"
// After kernel.hpp, which it builds on.
#include "spline/gpu/table.hpp"

namespace spline {

template <int kWidth>
struct RealOfWidth {
  using Type = float;
};

template <>
struct RealOfWidth<8> {
  using Type = double;
};

using Real = RealOfWidth<sizeof(ELEMENT)>::Type;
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

// The blocks that share one tile's work.
struct Share {
  u32 tile, own, blocks;

  DEVICE explicit Share(u32 blocks_each)
      : tile(blockIdx.x / blocks_each), own(blockIdx.x % blocks_each), blocks(blocks_each) {}

  DEVICE u32 first_team() const { return own * kTeams + team(); }
  DEVICE u32 teams() const { return blocks * kTeams; }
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
