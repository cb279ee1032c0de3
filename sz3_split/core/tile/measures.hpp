// How far decoded values are from their originals. This is for the CPU and the GPU alike.
//
// A device goes over a tile twice. It first finds the largest error and size, and then adds up
// whole numbers in units of those. So nothing overflows, and no result depends on the order.
#pragma once

#include "common/view.hpp"
#include "tile/values.hpp"

struct MeasureTask {
  View tile, decoded;
  i64 parts;           // 2 for complex values, and otherwise 1.
  Missing missing[2];  // For each part.
  Kept kept;
  Tolerance tolerance;
};

template <class T, int kParts>
struct Value {
  T parts[kParts];
};

// Calls body with a Value that has so many parts of the type.
template <class T, class Body>
SHARED void with_value(i64 parts, Body body) {
  if constexpr (Traits<T>::kFloat && sizeof(T) >= 4)
    if (parts == 2) return body(Value<T, 2>{});
  body(Value<T, 1>{});
}

// A value beside its original. A missing part counts as 0.
template <class T, int kParts>
struct Pair {
  Value<T, kParts> wanted, found;
  u64 masks[kParts];  // 0 for a part that is missing in the original, and otherwise all ones.

  SHARED double error(int part) const {
    const T one = wanted.parts[part], other = found.parts[part];
    // A NaN in a value's place is infinitely far from it.
    const double apart = lesser(distance(one, other), bit_cast<double>(u64{0x7FF} << 52));
    const u64 sign = u64{number_of(other) < number_of(one)} << 63;
    return bit_cast<double>((bits_of(apart) | sign) & masks[part]);
  }

  SHARED double size(int part) const {
    return bit_cast<double>(bits_of(double(number_of(wanted.parts[part]))) & masks[part]);
  }

  // The moduli of the error and of the original.
  SHARED double error() const { return modulus(error(0), error(kParts - 1)); }
  SHARED double size() const {
    const double whole = modulus(size(0), size(kParts - 1));
    return kParts == 2 ? lesser(whole, Traits<double>::kLargest) : whole;
  }

 private:
  SHARED static double modulus(double real, double imaginary) {
    const double one = absolute(real), other = absolute(imaginary), larger = greater(one, other);
    if constexpr (kParts == 1) return one;
    const double share = greater(lesser(one, other) / larger, 0.0);
    return larger * square_root(1 + share * share);
  }
};

// What the first pass finds. All start at 0. Counts add up, and of two peaks the greater stays.
struct Findings {
  enum Count { kValues, kViolations, kSignsChanged, kZerosLost, kCounts };
  // Three are the bits of float64. Then come the ends of each part's range, as ranks: the
  // original's least and greatest, and those of the decoded values. The least are inverted.
  enum Peak { kError, kRelativeError, kSize, kEnds, kPeaks = kEnds + 8 };

  u64 counts[kCounts], peaks[kPeaks];

  template <class T, int kParts>
  SHARED void add(const Pair<T, kParts>& pair, bool is_wrong, const Tolerance& tolerance) {
    add_whole(pair, is_wrong, tolerance);
    add_part<0>(pair);
    if constexpr (kParts == 2) add_part<1>(pair);
  }

  // All but signs and ranges. `is_wrong` says whether a part is a miss by itself.
  template <class T, int kParts>
  SHARED void add_whole(const Pair<T, kParts>& pair, bool is_wrong, const Tolerance& tolerance) {
    // A relative bound on both parts is one on the modulus too, but an absolute one is not.
    if constexpr (kParts == 2)
      is_wrong |= (tolerance.test == Tolerance::kDistance) & (pair.error() > tolerance.most);
    counts[kValues] += (pair.masks[0] | pair.masks[kParts - 1]) & 1;
    counts[kViolations] += is_wrong;
    raise(kError, bits_of(pair.error()));
    raise(kSize, bits_of(pair.size()));
  }

  template <class T, int kParts>
  SHARED void add_relative_error(const Pair<T, kParts>& pair) {
    const double relative = pair.error() / pair.size();
    raise(kRelativeError, bits_of(relative) & -u64{relative > 0});
  }

  // Of the power of two at or just under a peak.
  SHARED int exponent_of(Peak peak) const {
    const int biased = peaks[peak] >> 52;
    return biased ? biased - 1023 : bit_length(peaks[peak]) - 1075;
  }

  SHARED void raise(int peak, u64 value) { peaks[peak] = greater(peaks[peak], value); }

 private:
  template <int kPart, class T, int kParts>
  SHARED void add_part(const Pair<T, kParts>& pair) {
    const T one = pair.wanted.parts[kPart], other = pair.found.parts[kPart];
    const bool is_zero = number_of(one) == NumberOf<T>(0);
    const bool has_moved = separates(NumberOf<T>(0), number_of(one), number_of(other));
    const u64 unless_missing = pair.masks[kPart];
    counts[kZerosLost] += (has_moved & is_zero) & unless_missing;
    counts[kSignsChanged] += (has_moved & !is_zero) & unless_missing;
    raise(kEnds + 4 * kPart, ~u64{rank_of(one)} & unless_missing);
    raise(kEnds + 4 * kPart + 1, rank_of(one) & unless_missing);
    raise(kEnds + 4 * kPart + 2, ~u64{rank_of(other)} & unless_missing);
    raise(kEnds + 4 * kPart + 3, rank_of(other) & unless_missing);
  }
};

// Brings every value up to a peak under 2. For a subnormal peak that takes two factors.
class Scale {
 public:
  SHARED Scale(const Findings& findings, Findings::Peak peak) {
    const int exponent = findings.exponent_of(peak), half = exponent / 2;
    first_ = power_of_two(-half);
    second_ = power_of_two(half - exponent);
  }

  SHARED double operator()(double value) const { return value * first_ * second_; }

 private:
  double first_, second_;
};

// What the second pass adds up, each scaled for its peak. A sum has a coarse and a fine word, in
// two's complement, which hold the 2^40 values of the largest tile.
struct Totals {
  enum Sum { kRealErrors, kImaginaryErrors, kSquares, kSizes, kSums };
  static constexpr double kCoarseUnits = 0x1p19, kFineUnits = 0x1p23;

  u64 words[kSums][2];

  template <class T, int kParts>
  SHARED void add(const Pair<T, kParts>& pair, Scale error_scale, Scale size_scale) {
    const double error = error_scale(pair.error());
    add(kRealErrors, error_scale(pair.error(0)));
    if constexpr (kParts == 2) add(kImaginaryErrors, error_scale(pair.error(1)));
    add(kSquares, error * error);
    add(kSizes, size_scale(pair.size()));
  }

  // The same for a real value that is not missing. Both numbers are scaled.
  SHARED void add_real(double error, double size) {
    add(kRealErrors, error);
    add(kSquares, error * error);
    add(kSizes, size);
  }

 private:
  SHARED void add(int sum, double term) {
    const double units = term * kCoarseUnits, coarse = units + kRounder;
    const double fine = (units - (coarse - kRounder)) * kFineUnits + kRounder;
    words[sum][0] += bits_of(coarse) - bits_of(kRounder);
    words[sum][1] += bits_of(fine) - bits_of(kRounder);
  }
};

// The totals mean nothing if the largest error is infinite.
struct Measures {
  Findings findings;
  Totals totals;
};
