// What the stages of a tile do to one value, for the CPU and the GPU alike. The order of every
// floating-point operation on the way back is part of the format; see docs/format.md.
#pragma once

#include "tile/logarithm.hpp"
#include "tile/numbers.hpp"

// What a payload's body holds.
enum class Kind : u32 { kPlain, kIntegers, kLog32, kLog64, kConstant, kLossless, kNarrowed, kGrid };

// The values that return exactly, and so leave holes in what a codec sees: those outside a range,
// which NaN and Inf always are, and some within it.
struct Missing {
  // Up to 16 fill values, and what the stages add: the kept values, and the markers found.
  static constexpr int kMostMarkers = 42;

  u64 least, greatest;
  i64 marker_count;
  u64 markers[kMostMarkers];

  SHARED void add(u64 marker) { markers[marker_count++] = marker; }

  template <class T>
  SHARED bool is_outside(NumberOf<T> number) const {
    return !((number >= number_of(from_bits<T>(least))) &
             (number <= number_of(from_bits<T>(greatest))));
  }

  template <class T>
  SHARED NumberOf<T> marker(int index) const {
    return number_of(from_bits<T>(markers[index]));
  }

  template <class T>
  SHARED bool includes(NumberOf<T> number) const {
    bool found = is_outside<T>(number);
    for (int index = 0; index < marker_count; ++index) found |= number == marker<T>(index);
    return found;
  }
};

// Whether two numbers compare differently with a third.
template <class Number>
SHARED bool separates(Number line, Number one, Number other) {
  return ((one < line) != (other < line)) | ((one > line) != (other > line));
}

// The next value of the type from `from` towards `goal`, which differs from it. That of 0 is no
// subnormal, which many programs would take for 0, unless the goal is.
template <class T>
SHARED T step_towards(T from, T goal) {
  const bool rises = number_of(goal) > number_of(from);
  T next = from_rank<T>(WordOf<T>(rises ? rank_of(from) + 1 : rank_of(from) - 1));
  if constexpr (Traits<T>::kFloat) {
    constexpr NumberOf<T> kLeastNormal = Traits<T>::kSmallest / Traits<T>::kEpsilon;
    if (number_of(from) == 0) next = rounded_to<T>(rises ? kLeastNormal : -kLeastNormal);
  }
  return (number_of(next) < number_of(goal)) == rises ? next : goal;
}

// The values that return exactly without being missing. No other value becomes or crosses one.
struct Kept {
  static constexpr int kMost = 10;

  i64 count;
  u64 values[kMost];

  template <class T>
  SHARED NumberOf<T> number(int index) const {
    return number_of(from_bits<T>(values[index]));
  }

  // Whether a value may return with other bits, as this one.
  template <class T>
  SHARED bool allows(T wanted, T found) const {
    bool allowed = true;
    for (int index = 0; index < count; ++index)
      allowed &= allows(number<T>(index), number_of(wanted), number_of(found));
    return allowed;
  }

  template <class Number>
  SHARED static bool allows(Number line, Number wanted, Number found) {
    return (wanted != line) & !separates(line, wanted, found);
  }

  // Moves `found` towards `wanted`, which is not kept, until no kept value separates them.
  template <class T>
  SHARED T brought_back(T wanted, T found) const {
    for (int index = 0; index < count; ++index)
      if (separates(number<T>(index), number_of(wanted), number_of(found)))
        found = step_towards(from_bits<T>(values[index]), wanted);
    return found;
  }
};

// What a value adds to the mean magnitude. Packed values are read both as they are and from another
// origin, of which only the size is known. So this is the least that any reader would find.
template <class Real>
SHARED Real least_magnitude(Real value, Real origin_size) {
  return lesser(absolute(value), absolute(absolute(value) - origin_size));
}

// Integers reach a codec as whole floats from 0 up to these, which leaves it room to predict.
constexpr u64 kLargestSpanInFloat = u64{1} << 21;
constexpr u64 kLargestSpan = u64{1} << 49;

// The way from a tile's values to the floats that a codec works on, and back.
struct Transform {
  Kind kind;
  bool is_wide;           // Whether the codec works on float64.
  u64 low, high;          // Values come back within these.
  double offset;          // What narrowing takes off, or the index of a grid's first point.
  u32 dropped_bits;       // The low bits that integers lose, after `low` is taken off.
  u64 span;               // The greatest whole number that the codec sees, for integers and grids.
  double step;            // Between the points of a grid.
  bool is_on_logarithms;  // Whether those are logarithms.
  bool is_short;          // Whether logarithms of float32 are taken, and undone, in that type.
  double shift;  // Added to what the codec gives, or to a grid's points. -0 changes nothing.
};

// Whether the way back differs from place to place, so that no value can take it without the
// others.
SHARED bool heeds_places(const Transform& transform) {
  return transform.kind == Kind::kIntegers && transform.shift != rounded_up(transform.shift);
}

// The index of a grid's point nearest to a value. It depends on nothing else, so a value that has
// been rounded once is never moved by a second rounding.
SHARED double grid_index(double place, double step) {
  return clamped(place / step, -0x1p44, 0x1p44) + kRounder - kRounder;
}

// A choice of logarithms for each value would keep the loops around this from being vectorised.
template <bool kOnLogarithms, class T>
SHARED double grid_index(T value, const Transform& grid) {
  const double number = double(number_of(value));
  return grid_index(kOnLogarithms ? logarithm(number) : number, grid.step);
}

enum class Logarithms { kNone, kLong, kShort };

// The two directions for one kind and one type of work, with all that they need in registers.
template <class T, Kind kKind, class RealType, Logarithms kLogarithms = Logarithms::kNone>
class Mapping {
  using Number = NumberOf<T>;
  using Word = WordOf<T>;
  using Whole = SignedOf<RealType>;

 public:
  using Real = RealType;
  static constexpr bool kHasSigns = kLogarithms != Logarithms::kNone;

  SHARED explicit Mapping(const Transform& transform)
      : low_(number_of(from_bits<T>(transform.low))),
        high_(number_of(from_bits<T>(transform.high))),
        span_(Real(transform.span)),
        shift_(Real(kKind == Kind::kIntegers ? -rounded_up(-transform.shift) : transform.shift)),
        share_raised_(u32(clamped((transform.shift - shift_) * 0x1p32, 0.0, 0x1p32 - 1))),
        transform_(transform) {}

  SHARED Real to_work(T value) const {
    if constexpr (kKind == Kind::kPlain) {
      return number_of(value);
    } else if constexpr (kKind == Kind::kNarrowed) {
      return Real(value - transform_.offset);
    } else if constexpr (kKind == Kind::kIntegers) {
      // Unsigned arithmetic wraps, and so is exact even across the whole of int64.
      return Real(Whole(Word(Word(value) - Word(low_)) >> transform_.dropped_bits));
    } else if constexpr (kKind == Kind::kGrid) {
      const double index = grid_index<kHasSigns>(value, transform_);
      return Real(clamped(index - transform_.offset, 0.0, double(span_)));
    } else if constexpr (kLogarithms == Logarithms::kShort) {
      return short_logarithm(float(number_of(value)));
    } else {
      return Real(logarithm(double(number_of(value))));
    }
  }

  // Only logarithms heed `negative`, and only integers the value's `place` in the tile.
  SHARED T from_work(Real work, bool negative, u32 place) const {
    if constexpr (kKind == Kind::kIntegers) {
      // The shift's fraction raises that share of the values by 1. The golden ratio spreads them.
      const Real shifted = work + (place * 0x9E3779B9u < share_raised_ ? shift_ + 1 : shift_);
      const Word whole = Word(Whole(clamped(shifted, Real(0), span_)));
      return T(Word(whole << transform_.dropped_bits) + Word(low_));
    } else {
      return rounded_to<T>(clamped(unclamped(work, negative), low_, high_));
    }
  }

 private:
  SHARED Number unclamped(Real work, bool negative) const {
    if constexpr (kKind == Kind::kPlain) {
      return work + shift_;
    } else if constexpr (kKind == Kind::kNarrowed) {
      return (work + shift_) + transform_.offset;
    } else if constexpr (kKind == Kind::kGrid) {
      const double place = (clamped(work, Real(0), span_) + transform_.offset) * transform_.step;
      return kHasSigns ? with_sign(exponential(place), negative)
                       : nearest_number(place + transform_.shift, Traits<T>::kLowest);
    } else {
      // A negative value rises when its logarithm falls.
      const Real place = work + (negative ? -shift_ : shift_);
      return kLogarithms == Logarithms::kShort ? with_sign(short_exponential(place), negative)
                                               : with_sign(exponential(place), negative);
    }
  }

  template <class Size>
  SHARED static Number with_sign(Size wanted, bool negative) {
    if constexpr (Traits<T>::kFloat) {
      using Wider = decltype(wanted + Number());
      const Number size = Number(clamped<Wider>(wanted, Traits<T>::kSmallest, Traits<T>::kLargest));
      return negative ? -size : size;
    } else {
      const Word size = nearest_number(wanted, 1);
      return T(negative ? 0 - size : size);
    }
  }

  // Among those from `least` up.
  SHARED static Number nearest_number(double number, double least) {
    if constexpr (Traits<T>::kFloat) {
      return Number(clamped<double>(number, least, Traits<T>::kLargest));
    } else {
      // The limit of a 64-bit type is no float64.
      constexpr u64 kLargest = Traits<T>::kLargest;
      const double rounder = number < 0 ? -0x1p52 : 0x1p52;
      const double whole = absolute(number) < 0x1p52 ? number + rounder - rounder : number;
      return T(clamped(whole, least, double(kLargest - (kLargest >> 53))));
    }
  }

  Number low_, high_;
  Real span_, shift_;
  u32 share_raised_;
  Transform transform_;
};

// Calls body with the Mapping of a transform, which must suit the type.
template <class T, class Body>
SHARED void with_mapping(const Transform& transform, Body body) {
  constexpr Logarithms kLong = Logarithms::kLong, kShort = Logarithms::kShort;
  if (transform.kind == Kind::kLog32)
    return transform.is_short ? body(Mapping<T, Kind::kLog32, float, kShort>(transform))
                              : body(Mapping<T, Kind::kLog32, float, kLong>(transform));
  if (transform.kind == Kind::kLog64)
    return body(Mapping<T, Kind::kLog64, double, kLong>(transform));
  if (transform.kind == Kind::kGrid && transform.is_on_logarithms)
    return transform.is_wide ? body(Mapping<T, Kind::kGrid, double, kLong>(transform))
                             : body(Mapping<T, Kind::kGrid, float, kLong>(transform));
  if (transform.kind == Kind::kGrid)
    return transform.is_wide ? body(Mapping<T, Kind::kGrid, double>(transform))
                             : body(Mapping<T, Kind::kGrid, float>(transform));
  if constexpr (Traits<T>::kFloat) {
    if constexpr (sizeof(T) == 8)
      if (!transform.is_wide) return body(Mapping<T, Kind::kNarrowed, float>(transform));
    body(Mapping<T, Kind::kPlain, NumberOf<T>>(transform));
  } else {
    if constexpr (sizeof(T) >= 4)
      if (transform.is_wide) return body(Mapping<T, Kind::kIntegers, double>(transform));
    body(Mapping<T, Kind::kIntegers, float>(transform));
  }
}

template <class T>
SHARED WordOf<T> whole_distance(T one, T other) {
  return WordOf<T>(greater(one, other)) - WordOf<T>(lesser(one, other));
}

template <class T>
SHARED double distance(T one, T other) {
  if constexpr (Traits<T>::kFloat) {
    return absolute(double(number_of(one)) - double(number_of(other)));
  } else {
    return double(whole_distance(one, other));
  }
}

// `to` less `from`.
template <class T>
SHARED double signed_distance(T to, T from) {
  if constexpr (Traits<T>::kFloat || sizeof(T) < 8) {
    return double(number_of(to)) - double(number_of(from));
  } else {
    return to < from ? -distance(to, from) : distance(to, from);
  }
}

// What "within the bound" means for two values that are not missing.
struct Tolerance {
  enum Test : u32 { kSameBits, kDistance, kGrowth };

  Test test;
  double most;     // Of the distance, or of its ratio to the smaller size.
  u64 most_whole;  // Of the distance between integers.
  double rms;      // The unit in which squared errors are added up, or 0 if they are not.

  template <Test kTest, class T>
  SHARED bool allows(T wanted, T found) const {
    if constexpr (kTest == kGrowth) {
      const double one = double(number_of(wanted)), other = double(number_of(found));
      const double smaller = lesser(absolute(one), absolute(other));
      return (distance(wanted, found) / smaller <= most) & ((one < 0) == (other < 0));
    } else if constexpr (Traits<T>::kFloat) {
      return distance(wanted, found) <= most;
    } else {
      return whole_distance(wanted, found) <= most_whole;
    }
  }

  template <class T>
  SHARED bool allows(T wanted, T found) const {
    return test == kDistance ? allows<kDistance>(wanted, found)
                             : test == kGrowth && allows<kGrowth>(wanted, found);
  }

  // Whole numbers add up the same in any order. Rounding up keeps the check on the safe side.
  static constexpr double kUnitsPerSquare = 0x1p20;

  SHARED u64 squared(double error) const {
    const double ratio = error / rms;
    const double units = rounded_up(lesser(ratio * ratio * kUnitsPerSquare, 0x1p40));
    return bits_of(units + 0x1p52) - bits_of(0x1p52);
  }
};
