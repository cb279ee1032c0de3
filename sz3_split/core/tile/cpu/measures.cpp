// The two passes behind `verify`. They test each promise with code of their own and not the
// guard's, so that a fault in the guard cannot hide itself.
#include "tile/cpu/chunks.hpp"
#include "tile/cpu/sweeps.hpp"

namespace ISA {
namespace {

// The real or the imaginary parts of a tile, a chunk at a time, beside their originals.
template <class T>
class Parts {
  using Number = NumberOf<T>;
  // Flags are as wide as the values, so that a loop need not shuffle them.
  using Flag = WordOf<T>;

 public:
  Parts(const MeasureTask& task, int part)
      : task_(task),
        missing_(task.missing[part]),
        part_(part),
        originals_(moved_on(task.tile, part)),
        decoded_(moved_on(task.decoded, part)) {}

  // Returns how many values the chunk has.
  int next() {
    if (!originals_.next() || !decoded_.next()) return 0;
    count_ = originals_.count;
    wanted = originals_.read();
    found = decoded_.read();
    return count_;
  }

  void flag_missing() { flag_missing(wanted, is_missing); }

  // Most chunks of real values have no miss, and lie apart from all that is missing or kept. Their
  // ranges show that, so one loop takes all their findings. Any other chunk is left as it was.
  bool add_if_plain(Findings& findings) const {
    if (task_.tolerance.test != Tolerance::kDistance) return false;
    Flag lows[2] = {Flag(-1), Flag(-1)}, highs[2] = {};
    i64 widest = 0;
    for (int i = 0; i < count_; ++i) {
      lows[0] = std::min(lows[0], rank_of(wanted[i]));
      highs[0] = std::max(highs[0], rank_of(wanted[i]));
      lows[1] = std::min(lows[1], rank_of(found[i]));
      highs[1] = std::max(highs[1], rank_of(found[i]));
      widest =
          std::max<i64>(widest, bits_of(double(gap(number_of(wanted[i]), number_of(found[i])))));
    }
    const Number low = number_of(from_rank<T>(std::min(lows[0], lows[1])));
    const Number high = number_of(from_rank<T>(std::max(highs[0], highs[1])));
    // Past 2^53, the gap of integers has been rounded.
    const double most =
        Traits<T>::kFloat ? task_.tolerance.most : lesser(task_.tolerance.most, 0x1p52);
    if (!(bit_cast<double>(widest) <= most && is_plain_between(low, high))) return false;
    if (low <= 0) count_sign_changes<false>(findings);
    findings.counts[Findings::kValues] += count_;
    findings.raise(Findings::kError, widest);
    for (int side = 0; side < 2; ++side) {
      findings.raise(Findings::kEnds + 2 * side, ~u64{lows[side]});
      findings.raise(Findings::kEnds + 2 * side + 1, highs[side]);
    }
    for (const Flag end : {lows[0], highs[0]})
      findings.raise(Findings::kSize, bits_of(absolute(double(number_of(from_rank<T>(end))))));
    return true;
  }

  // A value is wrong if its bits have changed against any promise.
  void flag_wrong_values() {
    flag_missing(found, is_wrong);
    for (int k = 0; k < task_.kept.count; ++k) {
      blame([kept = number_of(from_bits<T>(task_.kept.values[k]))](Number from, Number to) {
        return !(((from < kept) & (to < kept)) | ((from > kept) & (to > kept)));
      });
    }
    blame_distance();
    for (int i = 0, count = count_; i < count; ++i)
      is_wrong[i] = (is_wrong[i] | is_missing[i]) & (bits_of(wanted[i]) != bits_of(found[i]));
  }

  void add_signs_and_ends(Findings& findings) const {
    count_sign_changes<true>(findings);
    u32 known = 0;
    Flag ends[4] = {};
    for (int i = 0; i < count_; ++i) {
      const Flag mask = is_missing[i] - 1;
      known += mask & 1;
      ends[0] = std::max<Flag>(ends[0], ~rank_of(wanted[i]) & mask);
      ends[1] = std::max<Flag>(ends[1], rank_of(wanted[i]) & mask);
      ends[2] = std::max<Flag>(ends[2], ~rank_of(found[i]) & mask);
      ends[3] = std::max<Flag>(ends[3], rank_of(found[i]) & mask);
    }
    if (known == 0) return;
    for (int end = 0; end < 4; ++end)
      findings.raise(Findings::kEnds + 4 * part_ + end,
                     end % 2 ? ends[end] : ~u64{Flag(~ends[end])});
  }

  static auto gap(Number one, Number other) {
    if constexpr (Traits<T>::kFloat) {
      return absolute(double(one) - double(other));
    } else {
      return Flag(one < other ? Flag(other) - Flag(one) : Flag(one) - Flag(other));
    }
  }

  const T *wanted, *found;
  alignas(64) Flag is_missing[kChunkValues], is_wrong[kChunkValues];

 private:
  static View moved_on(View view, int part) {
    view.data += part * sizeof(T);
    return view;
  }

  // False if an end is NaN.
  bool is_plain_between(Number low, Number high) const {
    const auto number = [](u64 bits) { return number_of(from_bits<T>(bits)); };
    const auto is_within = [&](u64 bits) { return low <= number(bits) && number(bits) <= high; };
    const Kept& kept = task_.kept;
    return number(missing_.least) <= low && high <= number(missing_.greatest) &&
           std::none_of(missing_.markers, missing_.markers + missing_.marker_count, is_within) &&
           std::none_of(kept.values, kept.values + kept.count, is_within);
  }

  template <bool kMayBeMissing>
  void count_sign_changes(Findings& findings) const {
    u32 moved = 0, zeros_lost = 0;
    for (int i = 0; i < count_; ++i) {
      const Number from = number_of(wanted[i]), to = number_of(found[i]), zero = 0;
      const Flag mask = kMayBeMissing ? is_missing[i] - 1 : 1;
      const Flag has_moved =
          (((from < zero) != (to < zero)) | ((from > zero) != (to > zero))) & mask;
      moved += has_moved;
      zeros_lost += has_moved & (from == zero);
    }
    findings.counts[Findings::kSignsChanged] += moved - zeros_lost;
    findings.counts[Findings::kZerosLost] += zeros_lost;
  }

  void flag_missing(const T* __restrict values, Flag* __restrict flags) const {
    const Number least = number_of(from_bits<T>(missing_.least));
    const Number greatest = number_of(from_bits<T>(missing_.greatest));
    const int count = count_;
    for (int i = 0; i < count; ++i)
      flags[i] = !((least <= number_of(values[i])) & (number_of(values[i]) <= greatest));
    for (int m = 0; m < missing_.marker_count; ++m) {
      const Number fill = number_of(from_bits<T>(missing_.markers[m]));
      for (int i = 0; i < count; ++i) flags[i] |= number_of(values[i]) == fill;
    }
  }

  template <class Test>
  void blame(Test fails) {
    const T* __restrict from = wanted;
    const T* __restrict to = found;
    Flag* __restrict flags = is_wrong;
    for (int i = 0, count = count_; i < count; ++i)
      flags[i] |= fails(number_of(from[i]), number_of(to[i]));
  }

  void blame_distance() {
    const double most = task_.tolerance.most;
    if (task_.tolerance.test == Tolerance::kSameBits) {
      std::fill_n(is_wrong, count_, 1);
    } else if (task_.tolerance.test == Tolerance::kGrowth) {
      blame([=](Number one, Number other) {
        const double from = one, to = other, smaller = lesser(absolute(from), absolute(to));
        return !(gap(one, other) / smaller <= most) | ((from < 0) != (to < 0));
      });
    } else if constexpr (Traits<T>::kFloat) {
      blame([=](Number one, Number other) { return !(gap(one, other) <= most); });
    } else {
      const Flag most_whole = std::min<u64>(task_.tolerance.most_whole, Flag(-1));
      blame([=](Number one, Number other) { return gap(one, other) > most_whole; });
    }
  }

  const MeasureTask& task_;
  const Missing& missing_;
  const int part_;
  Chunks<T> originals_, decoded_;
  int count_ = 0;
};

// Calls body(count, real, imaginary) for each chunk. Real values are their own imaginary parts.
template <class T, int kParts, class Body>
void for_each_chunk(const MeasureTask& task, Body body) {
  Parts<T> real(task, 0);
  if constexpr (kParts == 1) {
    while (const int count = real.next()) body(count, real, real);
  } else {
    Parts<T> imaginary(task, 1);
    while (real.next()) body(imaginary.next(), real, imaginary);
  }
}

template <int kParts, class T>
INLINE Pair<T, kParts> pair_at(int i, const Parts<T>& real, const Parts<T>& imaginary) {
  const auto mask = [=](const Parts<T>& parts) INLINED { return u64{parts.is_missing[i]} - 1; };
  if constexpr (kParts == 1) {
    return {{real.wanted[i]}, {real.found[i]}, {mask(real)}};
  } else {
    return {{real.wanted[i], imaginary.wanted[i]},
            {real.found[i], imaginary.found[i]},
            {mask(real), mask(imaginary)}};
  }
}

template <class T, int kParts>
Findings find_peaks(const MeasureTask& task) {
  Findings all{};
  const Tolerance tolerance = task.tolerance;
  for_each_chunk<T, kParts>(task, [&](int count, Parts<T>& real, Parts<T>& imaginary) {
    if (kParts == 1 && real.add_if_plain(all)) return;
    real.flag_missing();
    real.flag_wrong_values();
    real.add_signs_and_ends(all);
    if (kParts == 2) {
      imaginary.flag_missing();
      imaginary.flag_wrong_values();
      imaginary.add_signs_and_ends(all);
    }
    Findings own = all;
    for (int i = 0; i < count; ++i) {
      const bool is_wrong = real.is_wrong[i] | imaginary.is_wrong[i];
      own.add_whole(pair_at<kParts>(i, real, imaginary), is_wrong, tolerance);
    }
    if (tolerance.test == Tolerance::kGrowth)
      for (int i = 0; i < count; ++i) own.add_relative_error(pair_at<kParts>(i, real, imaginary));
    all = own;
  });
  return all;
}

template <class T, int kParts>
Totals add_up(const MeasureTask& task, const Findings& findings) {
  Totals all{};
  const Scale error_scale(findings, Findings::kError), size_scale(findings, Findings::kSize);
  const bool is_plain = kParts == 1 && findings.counts[Findings::kValues] == u64(task.tile.size());
  for_each_chunk<T, kParts>(task, [&](int count, auto& real, auto& imaginary) {
    Totals own = all;
    if (is_plain) {
      for (int i = 0; i < count; ++i) {
        const auto from = number_of(real.wanted[i]), to = number_of(real.found[i]);
        const double gap = Parts<T>::gap(from, to);
        own.add_real(error_scale(to < from ? -gap : gap), size_scale(absolute(double(from))));
      }
    } else {
      real.flag_missing();
      if (kParts == 2) imaginary.flag_missing();
      for (int i = 0; i < count; ++i)
        own.add(pair_at<kParts>(i, real, imaginary), error_scale, size_scale);
    }
    all = own;
  });
  return all;
}

template <class T, int kParts>
Measures measure(const MeasureTask& task, Value<T, kParts>) {
  const Findings findings = find_peaks<T, kParts>(task);
  return {findings, add_up<T, kParts>(task, findings)};
}

}  // namespace

Measures measure(Type type, const MeasureTask& task) {
  Measures measures;
  with_type(type, [&](auto like) {
    with_value<decltype(like)>(task.parts, [&](auto value) { measures = measure(task, value); });
  });
  return measures;
}

}  // namespace ISA
