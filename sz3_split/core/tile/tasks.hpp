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
  u64* holes;  // May be null, unless the common values are wanted.
  bool wants_least_size, wants_extremes, wants_common_values;
  double bound;                  // For the common values.
  double per_unit, origin_size;  // For the sum of magnitudes.
};

// Adds up a lower limit of a tile's magnitudes, in whole units so that the order cannot matter.
template <class T>
class MagnitudeUnits {
  using Real = typename Traits<T>::Real;

 public:
  // No value counts for more, so that 2048 of them add up within 32 bits.
  static constexpr i32 kMost = 1 << 19;

  SHARED explicit MagnitudeUnits(const SurveyTask& task)
      : per_unit_(Real(lesser<double>(task.per_unit, Traits<Real>::kLargest))),
        origin_size_(Real(lesser<double>(task.origin_size, Traits<Real>::kLargest))) {}

  SHARED bool has_origin() const { return origin_size_ != 0; }
  SHARED i32 of(NumberOf<T> number) const {
    return units(least_magnitude(Real(number), origin_size_));
  }

  // The same, if it has no origin.
  SHARED i32 of_plain(NumberOf<T> number) const { return units(absolute(Real(number))); }
  SHARED Real per_unit() const { return per_unit_; }

 private:
  SHARED i32 units(Real magnitude) const { return i32(lesser(magnitude * per_unit_, Real(kMost))); }

  Real per_unit_, origin_size_;
};

constexpr int kExtremesAtEachEnd = 9, kMostCommonValues = 4;

// A value near one end of a range, and how often it occurs.
struct Extreme {
  u64 bits;
  i64 count;
};

// Its values are undefined if there is nothing but holes, and none of them is -0.
struct Survey {
  u64 low, high;
  double least_size;  // The least absolute value, if it was wanted.
  i64 holes;
  u64 least_hole, greatest_hole;  // Of the holes' bits, taken as unsigned integers.
  i64 zeros, magnitudes;
  // If they were wanted: the least distinct values, and the greatest, each from the end inwards.
  // Where a tile has too few, the rest have a count of 0.
  Extreme extremes[2][kExtremesAtEachEnd];
  // If they were wanted: the values that stand out in a sample, the commonest first.
  i64 common_count;
  u64 common[kMostCommonValues];
};

// Goes between a tile and the dense floats that a codec works on, in which a hole is NaN.
struct TransformTask {
  View tile;
  Transform transform;
  u8* work;
  const u64* holes;  // Only on the way to the work. May be null.
  u64* signs;        // Written on the way there, and read on the way back. May be null.
};

// Adds up errors and magnitudes, in whole units so that the order cannot matter.
struct MeanTally {
  double per_unit;  // 0 if nothing is to be added up.
  double origin_size;
  bool skips_unchanged;  // Whether a value without an error adds no magnitude.
  u64 low, high;         // The limits that a decoder will apply.

  struct Terms {
    i64 error, magnitude;
  };

  // Then the values are within the limits already, and count as they are.
  SHARED bool is_plain() const { return origin_size == 0 && !skips_unchanged; }

  // A decoder puts a patch in its place after the limits.
  template <bool kPlain = false, class T>
  SHARED Terms terms(T wanted, T found, bool is_patch) const {
    if constexpr (kPlain)
      return {units(signed_distance(number_of(found), number_of(wanted))),
              units(absolute(double(number_of(wanted))))};
    const NumberOf<T> within = is_patch ? number_of(found)
                                        : clamped(number_of(found), number_of(from_bits<T>(low)),
                                                  number_of(from_bits<T>(high)));
    const double error = signed_distance(within, number_of(wanted));
    const double magnitude = least_magnitude(double(number_of(wanted)), origin_size);
    return {units(error), skips_unchanged & (error == 0) ? 0 : units(magnitude)};
  }

 private:
  SHARED i64 units(double term) const {
    return i64(bits_of(term * per_unit + kRounder) - bits_of(kRounder));
  }
};

// Holds decoded values against the originals.
struct CompareTask {
  View tile;
  const u8* decoded;  // Dense.
  const u64* holes;   // Places to leave out. May be null.
  Missing missing;
  Tolerance tolerance;
  // If this is a grid, a value that would round to another point is a miss too.
  Transform transform;
  u64* misses;
  Kept kept;
  // Dense, and gets each miss's patch. If it is null, every patch is the original value.
  u8* patches;
  const u64* forced_misses;  // On a grid, places that count as too far anyway. May be null.
  MeanTally mean;
  u64 low, high;  // The tile's range, which a grid's points may leave but a patch must not.

  // Whether it asks only about distances, markers and a plain mean, as most do.
  SHARED bool is_plain() const {
    return tolerance.test == Tolerance::kDistance && tolerance.rms == 0 && kept.count == 0 &&
           transform.kind != Kind::kGrid && mean.is_plain();
  }

  // The patch for a value whose only fault is that it reached a kept value or a marker. Most such
  // patches are alike, and so cost far less than exact values.
  template <class T>
  SHARED T stand_in(T wanted, T found) const {
    T near = kept.brought_back(wanted, found);
    if (missing.includes<T>(number_of(near))) near = step_towards(near, wanted);
    if (number_of(near) < number_of(from_bits<T>(low))) near = from_bits<T>(low);
    if (number_of(near) > number_of(from_bits<T>(high))) near = from_bits<T>(high);
    return missing.includes<T>(number_of(near)) ? wanted : near;
  }
};

// Its sums are those after patching.
struct Comparison {
  i64 misses;
  i64 stand_ins;  // Among the misses.
  u64 squares;    // See Tolerance::squared.
  i64 errors, magnitudes;
};

// Goes between some places of a tile and a dense list of their values.
struct MoveTask {
  View tile;
  const u64* places;
  u8* values;
};

// Puts one value at some places of a tile.
struct FillTask {
  View tile;
  const u64* places;
  u64 value;
};

// Divides some places of a tile into those that hold a value's very bits, and the others.
struct SplitTask {
  View tile;
  const u64* places;
  u64 value;
  u64 *matches, *others;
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
  const u64* earlier;  // Where the bit before is read.

  // `phase` is the place of the word's first bit within its stretch.
  SHARED u64 word(i64 index, i64 phase) const {
    const auto below = [](i64 count) {
      return count >= 64 ? ~u64{0} : (u64{1} << greater<i64>(count, 0)) - 1;
    };
    u64 paired = ~u64{0};
    if (phase < distance || phase + 64 > period) {
      paired = 0;
      for (i64 start = -phase; start < 64; start += period)
        paired |= below(start + period) & ~below(start + distance);
    }
    const i64 source = index - (distance >> 6), skew = distance & 63;
    u64 before = source >= 0 ? earlier[source] << skew : 0;
    if (skew && source > 0) before |= earlier[source - 1] >> (64 - skew);
    const u64 changes = from[index] ^ (before & paired);
    return 64 * (index + 1) > bits ? changes & below(bits - 64 * index) : changes;
  }
};

// Goes between a bitmap with few bits set and the list of their places, as u32 in rising order.
struct ListTask {
  u64* bitmap;
  i64 bits;
  Bytes list;

  // Sets the listed bits in a bitmap of zeros, but none outside it.
  SHARED void set_listed() const {
    for (i64 at = 0; at + 4 <= list.size; at += 4) {
      i64 place = 0;
      for (int byte = 0; byte < 4; ++byte) place |= i64{list.data[at + byte]} << 8 * byte;
      if (place < bits) bitmap[place / 64] |= u64{1} << place % 64;
    }
  }

  // Lists the bits of some words, from an entry on. The list is aligned.
  SHARED void list_words(i64 first, i64 end, i64 entry) const {
    u32* const entries = reinterpret_cast<u32*>(const_cast<u8*>(list.data));
    for (i64 index = first; index < end; ++index)
      for (u64 word = bitmap[index]; word; word &= word - 1)
        entries[entry++] = u32(64 * index + bit_length(word & -word) - 1);
  }
};

struct ChecksumTask {
  Bytes bytes;
  u64 seed;
};
