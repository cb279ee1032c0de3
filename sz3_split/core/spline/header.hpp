// The header of a spline stream, and the head of each segment, for the CPU and the GPU alike.
#pragma once

#include "spline/bits.hpp"
#include "spline/contexts.hpp"

namespace spline {

constexpr int kLargestWeight = 4095;
constexpr int kDivisorUnit = 16, kLargestDivisor = 127;

// The most that the writer can take: under 3 bytes a root and 48 a pass.
constexpr int kLargestHeader = kContexts * kMostRoots * 3 + kMostPasses * 48;

// The fresh points from whose residuals a point's own is predicted: those in the row above, in the
// plane behind, and in both.
constexpr int kNeighbours = 3;

struct Pass : PassShape {
  // What the header stores.
  int step_divisor;  // In 16ths, beyond 1.
  int neighbour_weights[kNeighbours];
  int side_weight;

  Bricks bricks;
  Index first_brick, first_value;  // With all passes laid end to end.

  SHARED bool heeds_neighbours() const {
    return neighbour_weights[0] | neighbour_weights[1] | neighbour_weights[2];
  }
};

struct Schedule {
  Axes shape;
  int pass_count;
  Index bricks;
  Pass passes[kMostPasses];  // Coarse to fine.

  SHARED void start(const Axes& tile_shape) {
    shape = tile_shape;
    pass_count = pass_count_of(shape);
  }

  // False if the passes do not suit the shape.
  SHARED bool lay_out() {
    if (!lay_out_passes(passes, pass_count, shape)) return false;
    bricks = 0;
    for (int p = 0; p < pass_count; ++p) {
      Pass& pass = passes[p];
      pass.bricks = Bricks(pass.fresh);
      pass.first_brick = bricks;
      pass.first_value = volume(pass.known) - 1;
      bricks += pass.bricks.count;
    }
    return true;
  }

  // Both the number and the brick's `first` count over all passes.
  SHARED Brick brick(Index number) const {
    int p = pass_count - 1;
    while (passes[p].first_brick > number) --p;
    Brick found = passes[p].bricks.at(number - passes[p].first_brick);
    found.first += passes[p].first_value;
    return found;
  }
};

// No pass has more bricks than the whole tile would.
SHARED i64 most_bricks(const Axes& shape) {
  return i64{Bricks(shape).count} * pass_count_of(shape);
}

template <class Real>
struct Header {
  Real step;    // Of a pass whose divisor is 0.
  Real origin;  // The tile's first value.
  Schedule schedule;
  int table_count;
  Table tables[kContexts];
  u32 segments;

  // Returns the header's size, or -1 if what was read is damaged. The schedule must be started.
  template <class Coder>
  SHARED i64 transfer(Coder coder) {
    transfer_step_and_origin(coder, step, origin);
    for (int p = 0, divisor = 0; p < schedule.pass_count; ++p) {
      Pass& pass = schedule.passes[p];
      transfer_axis_and_edge(coder, pass);
      divisor = transfer_near(coder, pass.step_divisor, divisor, 0, 0, kLargestDivisor);
      transfer_weights(coder, pass.weights, kUsualWeights, 4, kLargestWeight);
      transfer_weights(coder, pass.weights + kUsualWeights, kWideWeights - kUsualWeights, 4,
                       kLargestWeight);
      transfer_weights(coder, pass.neighbour_weights, kNeighbours, 4, kLargestWeight);
      transfer_weights(coder, &pass.side_weight, 1, 4, kLargestWeight);
    }
    transfer_tables<Real>(coder, table_count, tables);
    int length = bit_length(segments);
    transfer_count(coder, length, 0, 31);
    coder.bits(segments, length);
    const i64 size = coder.finish();
    return coder.sound() ? size : -1;
  }

  // All fields must start at 0.
  SHARED i64 read(const u8* in, i64 size, const Axes& shape) {
    schedule.start(shape);
    const i64 header_size = transfer(BitReader(in, size));
    const bool is_sound = header_size >= 0 && schedule.lay_out() &&
                          segments <= u64(schedule.bricks) &&
                          (segments > 0 || schedule.bricks == 0);
    return is_sound ? header_size : -1;
  }
};

// After the header, each segment but the last has a u16 with its bricks and a u32 with its words.
constexpr int kIndexEntryBytes = 6;

// A segment starts with its states, each as its excess over the lowest. Returns the size in bytes,
// or -1 if what was read is cut short.
constexpr int kLargestStates = kStepCodes * 36 / 8;

template <class Coder>
SHARED i64 transfer_states(Coder coder, u32* states) {
  for (int lane = 0; lane < kStepCodes; ++lane) {
    const u32 excess = states[lane] - rans::kLowestState;
    u32 length = bit_length(excess);
    coder.bits(length, 5);
    const u32 top = (1u << length) >> 1;
    u32 rest = excess - top;
    coder.bits(rest, greater(length, 1u) - 1);
    states[lane] = rans::kLowestState + top + rest;
  }
  const i64 size = coder.finish();
  return coder.sound() ? size : -1;
}

// The most bytes that so many values in so many bricks can take as a segment. A value takes at most
// its width in raw bits and 20 bits for its token, and a stretch 9 bits for its flag.
SHARED i64 largest_segment(i64 values, i64 bricks, int width) {
  return values * (width + 4) + bricks * 256;
}

}  // namespace spline
