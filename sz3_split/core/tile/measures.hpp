// How far decoded values are from their originals, for the CPU and the GPU alike.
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

// A value beside its original. A part that is missing in the original counts as 0.
template <class T, int kParts>
struct Deviation {
  bool is_known[kParts];
  double errors[kParts];
  double error, size;  // The moduli of the error and of the original.

  SHARED Deviation(const MeasureTask& task, Value<T, kParts> wanted, Value<T, kParts> found) {
    double sizes[kParts];
    UNROLLED
    for (int part = 0; part < kParts; ++part) {
      const NumberOf<T> one = number_of(wanted.parts[part]), other = number_of(found.parts[part]);
      // A NaN in a value's place is infinitely far from it.
      const double apart = lesser(distance(wanted.parts[part], found.parts[part]), infinity());
      is_known[part] = !task.missing[part].includes<T>(one);
      errors[part] = is_known[part]
                         ? (Traits<T>::kFloat ? with_sign(apart, double(other) - double(one))
                                              : with_sign(apart, 0.5 - (other < one)))
                         : 0;
      sizes[part] = is_known[part] ? double(one) : 0;
    }
    error = modulus(errors);
    size = lesser(modulus(sizes), Traits<double>::kLargest);
  }

 private:
  SHARED static double infinity() { return bit_cast<double>(u64{0x7FF} << 52); }

  // It needs no branch, which the signs of errors would mislead.
  SHARED static double with_sign(double size, double sign) {
    return bit_cast<double>(bits_of(size) | (bits_of(sign) & u64{1} << 63));
  }

  SHARED static double modulus(const double (&parts)[kParts]) {
    const double one = absolute(parts[0]), other = absolute(parts[kParts - 1]);
    const double larger = greater(one, other), share = lesser(one, other) / larger;
    return kParts == 2 && share > 0 ? larger * square_root(1 + share * share) : larger;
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
  SHARED void add(const MeasureTask& task, Value<T, kParts> wanted, Value<T, kParts> found) {
    const Deviation<T, kParts> deviation(task, wanted, found);
    const Tolerance& tolerance = task.tolerance;
    // A relative bound on both parts is one on the modulus too, but an absolute one is not.
    bool is_violation =
        kParts == 2 && tolerance.test == Tolerance::kDistance && deviation.error > tolerance.most;
    UNROLLED
    for (int part = 0; part < kParts; ++part) {
      const T one = wanted.parts[part], other = found.parts[part];
      const bool is_sound = deviation.is_known[part] && tolerance.allows(one, other) &&
                            !task.missing[part].includes<T>(number_of(other)) &&
                            task.kept.allows(one, other);
      is_violation |= !is_sound && bits_of(one) != bits_of(other);
      if (!deviation.is_known[part]) continue;
      const bool has_moved = separates(NumberOf<T>(0), number_of(one), number_of(other));
      const bool is_zero = number_of(one) == NumberOf<T>(0);
      counts[kZerosLost] += has_moved & is_zero;
      counts[kSignsChanged] += has_moved & !is_zero;
      widen(kEnds + 4 * part, rank_of(one));
      widen(kEnds + 4 * part + 2, rank_of(other));
    }
    counts[kValues] += deviation.is_known[0] | deviation.is_known[kParts - 1];
    counts[kViolations] += is_violation;
    raise(kError, bits_of(deviation.error));
    raise(kSize, bits_of(absolute(deviation.size)));
    if (tolerance.test == Tolerance::kGrowth && deviation.error > 0)
      raise(kRelativeError, bits_of(deviation.error / deviation.size));
  }

  // A power of two that brings every value up to this peak to 4 or less.
  SHARED double scale_for(Peak peak) const {
    return bit_cast<double>((2046 - clamped<u64>(peaks[peak] >> 52, 1, 2045)) << 52);
  }

 private:
  SHARED void raise(int peak, u64 value) { peaks[peak] = greater(peaks[peak], value); }

  SHARED void widen(int ends, u64 rank) {
    raise(ends, ~rank);
    raise(ends + 1, rank);
  }
};

// What the second pass adds up, each scaled for its peak. A sum has a coarse and a fine word, in
// two's complement, which hold the 2^40 values of the largest tile.
struct Totals {
  enum Sum { kRealErrors, kImaginaryErrors, kSquares, kSizes, kSums };
  static constexpr double kCoarseUnits = 0x1p19, kFineUnits = 0x1p23;

  u64 words[kSums][2];

  template <class T, int kParts>
  SHARED void add(const MeasureTask& task, const Findings& findings, Value<T, kParts> wanted,
                  Value<T, kParts> found) {
    const Deviation<T, kParts> deviation(task, wanted, found);
    const double scale = findings.scale_for(Findings::kError), error = deviation.error * scale;
    UNROLLED
    for (int part = 0; part < kParts; ++part) add(part, deviation.errors[part] * scale);
    add(kSquares, error * error);
    add(kSizes, deviation.size * findings.scale_for(Findings::kSize));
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
