// Which tokens of a brick are coded, and with which table, for the CPU and the GPU alike.
#pragma once

#include "spline/bricks.hpp"
#include "spline/tokens.hpp"

namespace spline {

// A level stands for a size, in steps of half a power of two.
SHARED float level_size(int level) { return bit_cast<float>(bits_of(0x1p-10f) + (level << 22)); }

// A brick's tokens come in stretches, of which those that are all 0 may be left out.
constexpr int kStretchCodes = 128;
constexpr int kStretchWords = kBrickValues / kStretchCodes / 32;

SHARED int stretches_in(int size) { return ceil_div(size, kStretchCodes); }

// What a segment says of a brick before its tokens.
struct BrickNote {
  static constexpr int kLevelBits = 5, kDensityBits = 4;

  u32 coded[kStretchWords];  // A bit for each stretch.
  u8 level;                  // The mean magnitude in those stretches.
  u8 density;                // 0 if all are coded, and otherwise the root of their share, in 16ths.

  SHARED bool is_coded(int stretch) const { return coded[stretch / 32] >> stretch % 32 & 1; }
  SHARED bool is_empty() const { return !(coded[0] | coded[1] | coded[2] | coded[3]); }

  SHARED int coded_stretches() const {
    return set_bits(coded[0] | u64{coded[1]} << 32) + set_bits(coded[2] | u64{coded[3]} << 32);
  }

  SHARED u32 fields() const { return level | density << kLevelBits; }

  // Flags, if the density calls for them, are still to be read.
  SHARED void take_fields(u32 fields, int size) {
    level = fields % (1 << kLevelBits);
    density = fields >> kLevelBits;
    for (int word = 0; word < kStretchWords; ++word) {
      const int left = clamped(stretches_in(size) - 32 * word, 0, 32);
      coded[word] = u32((u64{1} << left) - 1);
    }
  }

  // The slots of the flag that says "coded" come first.
  SHARED u32 coded_slots() const { return density * density << (kPrecision - 8); }

  // The encoder's choice. `coded` starts with the stretches that are not all 0.
  SHARED void settle(u32 magnitudes, int size) {
    level = density = 0;
    if (is_empty()) return;
    const int all = stretches_in(size), some = coded_stretches();
    if (20 * some >= 17 * all) {
      take_fields(0, size);
    } else {
      for (density = 1; (density * density + density) * all < 256 * some;) ++density;
    }
    const float mean = float(magnitudes) / float(lesser(size, coded_stretches() * kStretchCodes));
    const u32 above = bits_of(greater(mean, level_size(0))) - bits_of(level_size(0));
    level = lesser<u32>((above + (1 << 21)) >> 22, (1 << kLevelBits) - 1);
  }

  // In a full brick, only every so many steps are counted for the tables.
  SHARED int counting_stride() const {
    return coded_stretches() >= 64 ? 7 : coded_stretches() >= 16 ? 3 : 1;
  }

  // About the bits that the brick takes, and half a bit more for the time of each token.
  SHARED u32 cost() const {
    const float mean = level_size(level);
    const u32 sixteenths =
        mean < 15 ? (bits_of(1 + 5 * mean) - bits_of(1.0f)) >> 19 : u32(8 * mean) - 20;
    return 64 + coded_stretches() * (kStretchCodes / 16) * (8 + sixteenths);
  }
};

// A segment ends where the costs so far pass a multiple of this. A segment's states take about 100
// bytes, and a GPU needs many segments to be busy.
SHARED u64 segment_cost(u64 total_cost, bool high_effort) {
  const u64 usual = high_effort ? 1200000 : 150000;
  return total_cost / greater<u64>((total_cost + usual / 2) / usual, 1) + 1;
}

// The size of a token's code up to 15, and then two more for each power of two.
constexpr u32 kLargestMagnitude = 42;

SHARED u32 distance_from_zero(u32 token) {
  return greater<int>(token - kZeroToken, kZeroToken - token);
}

SHARED u32 magnitude_of(u32 token) {
  const u32 distance = distance_from_zero(token);
  return lesser(lesser(distance, (distance + 16) / 2), kLargestMagnitude);
}

// A point's activity is twice its magnitude, and those of the points on either side in its step.
// Its context comes from the activities of four points that lie so far before it in the brick.
struct Contexts {
  static constexpr int kLongestLag = 2048;

  int row_lag, plane_lag, width;
  u32 margin;  // The activity before the brick's first point.
  u32 bias, quietest, last;

  // Contexts past the last table share it.
  SHARED Contexts(const Brick& brick, const BrickNote& note, int tables) : width(brick.points) {
    // A lag is a whole step at least, so that all lanes can decode at once.
    row_lag = brick.planes * brick.rows > 1 ? round_up(kStepCodes, width) : kStepCodes;
    plane_lag = brick.rows * width;
    if (plane_lag - width < kStepCodes) plane_lag = kBrickValues;
    const float mean = level_size(note.level);
    margin = u32(4 * mean + 0.5f);
    bias = lesser(u32(3.5f * mean + 0.5f), 127u);
    quietest = (note.level >= 8) + (note.level >= 12);
    last = tables - 1;
  }

  // For the stretch that holds the point `first`. The first and the third count twice.
  struct Lags {
    int of[4];
  };

  SHARED Lags lags(int first) const {
    const int second = lesser(2 * row_lag, kLongestLag), third = lesser(3 * row_lag, kLongestLag);
    const bool has_plane = first / kStretchCodes * kStretchCodes >= plane_lag;
    return {
        {row_lag, second, has_plane ? plane_lag : second, has_plane ? plane_lag - width : third}};
  }

  // Two contexts for each power of two, for a sum from 1 to 127.
  SHARED static constexpr u32 of_sum(u32 sum) {
    const u32 log = (sum >= 2) + (sum >= 4) + (sum >= 8) + (sum >= 16) + (sum >= 32) + (sum >= 64);
    return 3 + 2 * log + (2 * sum >> log & 1);
  }

  // A sum that fits a byte tells the quiet contexts apart, and a mean the loud ones.
  SHARED u32 of(u32 a, u32 b, u32 c, u32 d) const {
    const u32 sum = lesser(2 * (a + c) + (b + d) + bias, 127u);
    const u32 mean = ((a + c + 1) / 2 + (b + d + 1) / 2 + 1) / 2;
    const u32 quiet = sum ? (bits_of(float(sum)) >> 22) - (2 * 127 - 3) : quietest;
    return lesser(quiet + greater(mean / 8, 2u) - 2, last);
  }
};

}  // namespace spline
