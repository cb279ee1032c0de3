#include "tile/markers.hpp"

#include <algorithm>
#include <cmath>

#include "tile/recipe.hpp"

namespace {

// A value at an end is a floor or a ceiling if more than this share of the values hold it.
constexpr double kRarestFloor = 0x1p-8;
// Measured floats are next to never 0, so it marks something if more than this share hold it.
constexpr double kRarestZero = 0x1p-10;

// A value returns exactly if it lies beyond a gap of so many spans of the other values.
constexpr double kMarkerGap = 0.5;
// It does not count in a range beyond one of these: the likelier a marker, the narrower.
constexpr double kGapForAny = 5, kGapForLikely = 0.5, kGapForOdd = 0.125;

// Only the outermost extremes are judged by their counts, against those of the next few.
constexpr int kOutermost = 2, kNextFew = 3;

// These are markers wherever they lie in a range, at the price of a guard.
constexpr double kCustomary[] = {-99999, -32768, -32767, -9999, -999, 9999};
// These are markers near an end of a range.
constexpr double kCustomaryAtEnds[] = {-999999, -9999.9, -9998, -8888,
                                       -999.9,  -99.9,   99999, 999999};
// So are the limits of the integer types, but a detector that saturates reaches those honestly.
constexpr double kTypeLimits[] = {-0x1p31, 1 - 0x1p31, -128,  -127,       127,
                                  255,     32767,      65535, 0x1p31 - 1, 0x1p32 - 1};

// A marker may have passed through float32 on its way into a file.
template <size_t kCount>
bool is_among(const double (&numbers)[kCount], double value) {
  return std::any_of(numbers, numbers + kCount,
                     [=](double number) { return value == number || value == float(number); });
}

bool is_customary(double value) {
  return is_among(kCustomary, value) || is_among(kCustomaryAtEnds, value);
}

// A measured float is next to never whole, unless its type has little room for a fraction.
bool is_oddly_whole(Type type, double value) {
  return with_type(type, [=](auto like) {
    if constexpr (Traits<decltype(like)>::kFloat) {
      return value == std::floor(value) &&
             absolute(value) * Traits<decltype(like)>::kEpsilon <= 0x1p-10;
    } else {
      return false;
    }
  });
}

// How many extremes at the low end, and at the high one, are set apart from the rest.
struct Cut {
  int low, high;
};

// The extremes as seen from one end, where the outermost has a depth of 0.
class End {
 public:
  End(Type type, const Extremes& extremes, bool is_low)
      : is_low_(is_low), deepest_(std::min<int>(kExtremesAtEachEnd, extremes.size()) - 1) {
    for (int depth = 0; depth <= deepest_; ++depth) {
      at_[depth] = is_low ? extremes[depth] : extremes.rbegin()[depth];
      values_[depth] = to_double(type, at_[depth].bits);
      if (depth == 0) continue;
      const u64 outer = at_[depth - 1].bits, inner = at_[depth].bits;
      gaps_[depth - 1] =
          is_low ? span_between(type, outer, inner) : span_between(type, inner, outer);
    }
  }

  // The most that can be cut off, so that the next value is still known.
  int deepest() const { return deepest_; }
  const Extreme& at(int depth) const { return at_[depth]; }
  double value(int depth) const { return values_[depth]; }
  double gap_after(int depth) const { return gaps_[depth]; }

  bool is_round(Type type, int depth) const {
    return is_oddly_whole(type, value(depth)) && value(depth + 1) != std::floor(value(depth + 1));
  }

  // Whether this extreme stands out by what it is or how often it occurs, wherever the next lies.
  bool is_special(Type type, int depth, i64 values) const {
    const double own = value(depth);
    if (depth >= kOutermost) return is_customary(own);
    const i64 count = at(depth).count;
    const bool is_common = count > 1 && count > kRarestFloor * values;
    // Where other values repeat too, as in a mirrored field, it takes more to stand out.
    const int last = std::min(depth + kNextFew, deepest_);
    double usual = 0;
    for (int inner = depth + 1; inner <= last; ++inner) usual += at(inner).count;
    usual /= last - depth;
    const bool piles_up = count > 2 * usual * usual;
    const bool masks_counts = is_low_ && (own == -1 || own == -2) && value(depth + 1) >= 0;
    const bool is_limit = depth == 0 && (own == 0 || is_among(kTypeLimits, own));
    return is_common || piles_up || is_round(type, depth) || masks_counts || is_limit ||
           is_customary(own);
  }

 private:
  bool is_low_;
  int deepest_;
  Extreme at_[kExtremesAtEachEnd];
  double values_[kExtremesAtEachEnd], gaps_[kExtremesAtEachEnd];
};

// The deepest cut from `least` on that `is_apart` allows at both ends. That is given an end, the
// depth of the last extreme that would be cut off there, and the span of the rest, which is not 0.
template <class IsApart>
Cut deepest_cut(Type type, const Extremes& extremes, Cut least, IsApart is_apart) {
  const End low(type, extremes, true), high(type, extremes, false);
  const bool is_whole = !is_float(type);
  Cut best = least;
  for (int i = least.low; i <= low.deepest(); ++i) {
    for (int j = least.high; j <= high.deepest() && i + j + 1 < int(extremes.size()); ++j) {
      if (i + j <= best.low + best.high) continue;
      const double span = is_whole ? span_between(type, low.at(i).bits, high.at(j).bits)
                                   : high.value(j) - low.value(i);
      const bool suits = (i == least.low || is_apart(low, i - 1, span)) &&
                         (j == least.high || is_apart(high, j - 1, span));
      if (suits) best = {i, j};
    }
  }
  return best;
}

Cut cut_markers(Type type, const Extremes& extremes, i64 values) {
  const auto special_ones = [&](bool is_low) {
    const End end(type, extremes, is_low);
    int count = end.deepest();
    while (count > 0 && !end.is_special(type, count - 1, values)) --count;
    return count;
  };
  const Cut cut = deepest_cut(type, extremes, {special_ones(true), special_ones(false)},
                              [](const End& end, int depth, double span) {
                                return end.gap_after(depth) >= kMarkerGap * span;
                              });
  const int count = extremes.size();
  if (cut.low + cut.high + 2 < count) return cut;
  // One or two values are left at most, and either may be the marker. So all return exactly, and
  // the commonest does so as a constant.
  const auto is_rarer = [](const Extreme& one, const Extreme& other) {
    return one.count < other.count;
  };
  const int commonest =
      std::max_element(extremes.begin(), extremes.end(), is_rarer) - extremes.begin();
  return {commonest, count - 1 - commonest};
}

}  // namespace

Extremes extremes_of(Type type, const List<Survey>& surveys) {
  Extremes all;
  all.reserve(2 * kExtremesAtEachEnd * surveys.size());
  for (const Survey& found : surveys) {
    const size_t first = all.size();
    for (const auto& end : found.extremes) {
      for (const Extreme& extreme : end) {
        // In a tile of few distinct values, the two ends share some.
        const auto is_same = [&](const Extreme& other) { return other.bits == extreme.bits; };
        if (extreme.count > 0 && std::none_of(all.begin() + first, all.end(), is_same))
          all.push_back(extreme);
      }
    }
  }
  with_type(type, [&](auto like) {
    const auto rank = [](const Extreme& one) {
      return rank_of(from_bits<decltype(like)>(one.bits));
    };
    std::sort(all.begin(), all.end(),
              [=](const Extreme& one, const Extreme& other) { return rank(one) < rank(other); });
  });
  Extremes distinct;
  distinct.reserve(all.size());
  for (const Extreme& extreme : all) {
    if (distinct.empty() || distinct.back().bits != extreme.bits)
      distinct.push_back({extreme.bits, 0});
    distinct.back().count += extreme.count;
  }
  if (distinct.size() > 2 * kExtremesAtEachEnd)
    distinct.erase(distinct.begin() + kExtremesAtEachEnd, distinct.end() - kExtremesAtEachEnd);
  return distinct;
}

List<u64> common_markers(const Settings& settings, const Survey& found) {
  const Type type = settings.type;
  List<u64> markers;
  // An earlier write has taken all small values to one point of the grid.
  for (int i = 0; i < found.common_count; ++i)
    if (!settings.is_rewritable || to_double(type, found.common[i]) != grid_zero(type))
      markers.push_back(found.common[i]);
  return markers;
}

Markers find_markers(const Settings& settings, const Survey& found, i64 values) {
  const Type type = settings.type;
  Extremes extremes = extremes_of(type, {found});
  const Cut cut = cut_markers(type, extremes, values);
  Markers markers{extremes[cut.low].bits, extremes.rbegin()[cut.high].bits, {}, {}, 0};

  extremes.erase(extremes.begin() + cut.low, extremes.end() - cut.high);
  std::stable_sort(extremes.begin(), extremes.end(), [](const Extreme& one, const Extreme& other) {
    return one.count > other.count;
  });
  for (const Extreme& extreme : extremes) {
    markers.at_ends.push_back(extreme.bits);
    markers.values_at_ends += extreme.count;
  }

  const double low = to_double(type, markers.low), high = to_double(type, markers.high);
  if (low == high) return markers;
  // A few tiny negative values do not make the 0 of rain any less of a floor. And no point of a
  // grid is 0, so there it would otherwise be lost.
  const bool is_near_end = std::min(-low, high) <= settings.bound;
  const bool zero_marks =
      found.zeros > (is_near_end || settings.is_rewritable ? 0 : kRarestZero * values);
  const auto add = [&](u64 bits) {
    if (lies_within(type, bits, markers.low, markers.high) &&
        !std::count(markers.within.begin(), markers.within.end(), bits))
      markers.within.push_back(bits);
  };
  for (const u64 bits : common_markers(settings, found)) add(bits);
  if (is_float(type) && zero_marks) add(0);
  for (const double number : kCustomary)
    if (low <= number && number <= high) add(nearest_bits(type, number));
  return markers;
}

Extremes without_far_markers(const Settings& settings, const Extremes& extremes) {
  const Type type = part_type(settings.type);
  const List<u64>& kept = settings.kept_values;
  // Among a few distinct values, such as classes, any gap is a narrow one.
  const bool has_many = extremes.size() >= 10;
  const Cut cut = deepest_cut(type, extremes, {0, 0}, [&](const End& end, int depth, double span) {
    for (int outer = 0; outer <= depth; ++outer)
      if (std::count(kept.begin(), kept.end(), end.at(outer).bits)) return false;
    const double gap = end.gap_after(depth), value = end.value(depth);
    const bool repeats = has_many && end.at(depth).count > 1;
    const bool is_odd = (repeats && end.at(depth + 1).count == 1) || end.is_round(type, depth);
    const bool is_likely = repeats || is_among(kTypeLimits, value);
    const double needed = is_odd ? kGapForOdd : is_likely ? kGapForLikely : kGapForAny;
    return is_customary(value) || gap >= needed * span;
  });
  return Extremes(extremes.begin() + cut.low, extremes.end() - cut.high);
}
