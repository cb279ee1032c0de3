// The sweeps that a device runs over a tile. The host fills in these tasks, and a GPU's kernels
// read the very same structs.
//
// A bitmap has a bit for each value of a tile, in C order and from the lowest bit of each u64.
#pragma once

#include "common/view.hpp"
#include "tile/values.hpp"

SHARED i64 bitmap_words(i64 bits) { return (bits + 63) / 64; }

// Finds a tile's holes, and the range of the rest.
struct SurveyTask {
  View tile;
  Missing missing;
  u64* holes;  // May be null.
  bool wants_least_size;
};

// The first three are undefined if there is nothing but holes, and none of them is -0.
struct Survey {
  u64 low, high;
  double least_size;  // The least absolute value, if it was wanted.
  i64 holes;
  u64 least_hole, greatest_hole;  // Of the holes' bits, taken as unsigned integers.
};

// Goes between a tile and the dense floats that a codec works on, in which a hole is NaN.
struct TransformTask {
  View tile;
  Transform transform;
  u8* work;
  const u64* holes;  // Only on the way to the work. May be null.
  u64* signs;        // Written on the way there, and read on the way back. May be null.
};

// Holds decoded values against the originals. With kept values, it also writes each miss's patch
// into `decoded`.
struct CompareTask {
  View tile;
  u8* decoded;       // Dense.
  const u64* holes;  // Places to leave out. May be null.
  Missing missing;
  Tolerance tolerance;
  Transform transform;  // On a grid, a value that would round to another point is a miss too.
  u64* misses;
  Kept kept;

  // The patch for a value whose only fault is that it reached a kept one. Most such patches are
  // alike, and so cost far less than exact values.
  template <class T>
  SHARED T stand_in(T wanted, T found) const {
    const T near = kept.brought_back(wanted, found);
    return missing.includes<T>(number_of(near)) ? wanted : near;
  }
};

struct Comparison {
  i64 misses;
  i64 stand_ins;  // Among the misses.
  u64 squares;    // Of the errors that remain after patching; see Tolerance::squared.
};

// Goes between some places of a tile and a dense list of their values.
struct MoveTask {
  View tile;
  const u64* places;
  u8* values;
};

struct CopyTask {
  View to, from;
};

struct CopyBytesTask {
  u8* to;
  Bytes from;
};

// Takes the exclusive-or of each bit and the one `distance` before it, unless that lies in an
// earlier stretch of `period` bits. With an axis's stride and the stride of the axis before it,
// this leaves the changes along that axis. With distance == period it only copies.
struct DifferenceTask {
  const u64* from;
  u64* to;
  i64 bits, distance, period;

  // `phase` is the place of the word's first bit within its stretch.
  SHARED u64 word(i64 index, i64 phase) const {
    const auto below = [](i64 count) {
      return count >= 64 ? ~u64{0} : (u64{1} << greater<i64>(count, 0)) - 1;
    };
    u64 paired = 0;
    for (i64 start = -phase; start < 64; start += period)
      paired |= below(start + period) & ~below(start + distance);
    const i64 source = index - distance / 64, skew = distance % 64;
    u64 earlier = source >= 0 ? from[source] << skew : 0;
    if (skew && source > 0) earlier |= from[source - 1] >> (64 - skew);
    return (from[index] ^ (earlier & paired)) & below(bits - 64 * index);
  }
};

struct ChecksumTask {
  Bytes bytes;
  u64 seed;
};
