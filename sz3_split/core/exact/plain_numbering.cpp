#include "exact/plain_numbering.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace exact {
namespace {

// A number's step is so many bits finer than the smaller errors of a simple prediction, since
// spline predicts better than that.
constexpr int kFinerBits = 4;
// But spline is slower on errors of over 2^16 steps, which the loudest should stay well under.
constexpr int kBitsOfQuickCodes = 13;
// A wide numbering is slower, so it must gain so many bits a value.
constexpr double kGainForWide = 0.25;
// Values that never change their sign, and span so many powers of two, go by their logarithms.
constexpr double kSpreadForLogarithms = 5;

double quantile(List<double> values, double share) {
  const auto place = values.begin() + i64(share * values.size());
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

// All sizes are logarithms to base 2.
struct Error {
  double size;  // Of the prediction's error, but at least the spacing of the values.
  double value;
};

double difference(Type type, u64 to, u64 from) {
  const bool rises = rank_of(type, to) > rank_of(type, from);
  return rises ? span_between(type, from, to) : -span_between(type, to, from);
}

// Of the best prediction from one or two neighbours along an axis.
List<Error> errors_of(const Sample& sample, const Numbering& plain) {
  const Type type = sample.type;
  List<Error> best, own;
  double least_mean = __builtin_inf();
  for (int choice = 0; choice < 2 * kAxes; ++choice) {
    own.clear();
    double total = 0;
    for (const Sample::Point& point : sample.points) {
      const auto& [near, far] = point.before[choice / 2];
      if (!near || (choice % 2 && !far)) continue;
      const double error =
          difference(type, point.own, *near) - (choice % 2 ? difference(type, *near, *far) : 0);
      const double size = lesser(absolute(error), Traits<double>::kLargest);
      own.push_back({greater(rough_log2(size), log_spacing(type, plain, point.own)),
                     rough_log2(absolute(to_double(type, point.own)))});
      total += own.back().size;
    }
    if (4 * own.size() < sample.points.size() || !(total / own.size() < least_mean)) continue;
    least_mean = total / own.size();
    best.swap(own);
  }
  return best;
}

template <class Measure>
double quantile_of(const List<Error>& errors, double share, Measure measure) {
  List<double> values;
  for (const Error& error : errors) values.push_back(measure(error));
  return quantile(values, share);
}

// The step that suits the errors, as `size_of` measures them.
template <class SizeOf>
double step_for(const List<Error>& errors, SizeOf size_of) {
  const double quiet = quantile_of(errors, 0.1, size_of), loud = quantile_of(errors, 0.97, size_of);
  return clamped(loud - kBitsOfQuickCodes, quiet - kFinerBits, quiet - 1);
}

// Takes the narrow one of fit(largest span), unless that leaves bits in the rest that a prediction
// would have known. log_step(numbering, error) is the size of a number's step there.
template <class Fit, class LogStep>
Numbering narrow_or_wide(const List<Error>& errors, bool may_be_wide, Fit fit, LogStep log_step) {
  const Numbering narrow = fit(kLargestSpanInFloat);
  if (!may_be_wide || errors.empty()) return narrow;
  const Numbering wide = fit(kLargestSpan);
  double gain = 0;
  for (const Error& error : errors)
    gain += greater(log_step(narrow, error) - greater(log_step(wide, error), error.size), 0.0);
  return gain > kGainForWide * errors.size() ? wide : narrow;
}

Numbering for_integers(const Sample& sample, u64 low, u64 high, bool trusts_sample,
                       bool may_be_wide) {
  const Type type = sample.type;
  Numbering plain{};
  plain.way = Way::kIntegers;
  plain.first = rank_of(type, low);
  const u64 span = plain.divisor = rank_of(type, high) - plain.first;
  u64 sampled = 0;
  for (const Sample::Point& point : sample.points) {
    const u64 distance = rank_of(type, point.own) - plain.first;
    plain.divisor = std::gcd(plain.divisor, distance);
    sampled += distance != 0 && distance != span;
  }
  if (!trusts_sample || sampled < 8) plain.divisor = 1;

  const List<Error> errors = errors_of(sample, plain);
  const double unit = rough_log2(plain.divisor);
  const double step = errors.empty() ? 0 : step_for(errors, [](Error one) { return one.size; });
  const auto fit = [&](u64 largest) {
    Numbering own = plain;
    // Rest bits cost time, so they are kept to those values that need them.
    own.dropped = span / own.divisor <= kLargestSpanInFloat ? 0 : greater<i64>(step - unit, 0);
    while ((own.span = span / own.divisor >> own.dropped) > largest) ++own.dropped;
    return own;
  };
  return narrow_or_wide(errors, may_be_wide, fit,
                        [=](const Numbering& own, Error) { return unit + own.dropped; });
}

Numbering for_floats(const Sample& sample, u64 low, u64 high, bool trusts_sample,
                     bool may_be_wide) {
  const Type type = sample.type;
  const Encoding encoding = encoding_of(type);
  const i64 mantissa = encoding.mantissa_bits;
  const i64 bias = (i64{1} << (8 * width_of(type) - mantissa - 2)) - 1;
  Numbering plain{};
  plain.way = Way::kFloats;
  u64 all_bits = low | high | u64{1} << mantissa;
  for (const Sample::Point& point : sample.points) all_bits |= point.own;
  if (trusts_sample && sample.points.size() >= 8) plain.zeros = __builtin_ctzll(all_bits);

  const u64 sign = u64{1} << (8 * width_of(type) - 1);
  const u64 least_exponent =
      (low ^ high) & sign ? 0 : lesser(low & ~sign, high & ~sign) >> mantissa;

  // The step below the floor, and that above it over the value.
  double step = rough_log2(greater(-to_double(type, low), to_double(type, high))) - 21;
  double relative_step = -mantissa;
  const List<Error> errors = errors_of(sample, plain);
  if (!errors.empty()) {
    const auto value = [](Error one) { return one.value; };
    // A value under one step is stored whole, which wastes bits.
    step = lesser(step_for(errors, [](Error one) { return one.size; }),
                  quantile_of(errors, 0.02, value) - 2);
    const bool has_one_sign = to_double(type, low) >= 0 || to_double(type, high) <= 0;
    if (has_one_sign &&
        quantile_of(errors, 0.9, value) - quantile_of(errors, 0.1, value) > kSpreadForLogarithms) {
      relative_step = step_for(errors, [](Error one) { return one.size - one.value; });
      step = -2 * bias;
    }
  }
  const auto fit = [&](u64 largest) {
    Numbering own = plain;
    for (i64 kept = clamped<i64>(-relative_step, 0, mantissa - plain.zeros);; --kept) {
      own.dropped = mantissa - kept;
      own.floor = clamped<i64>(i64(std::floor(step)) + kept + bias, 1, 2 * bias);
      // A floor that no value lies under would only cost time.
      if (least_exponent >= own.floor) own.floor = 1;
      own.first = 0;
      with_word(width_of(type), [&](auto stored) {
        const OfFloats<decltype(stored)> way(encoding, own);
        own.first = way.split(Word<decltype(stored)>(low)).number;
        own.span = way.split(Word<decltype(stored)>(high)).number - own.first;
      });
      if (own.span <= largest) return own;
    }
  };
  return narrow_or_wide(errors, may_be_wide, fit, [=](const Numbering& own, Error error) {
    return greater<double>(std::floor(error.value), i64(own.floor) - bias) -
           (mantissa - i64(own.dropped));
  });
}

}  // namespace

Numbering plain_numbering(const Sample& sample, u64 low, u64 high, bool trusts_sample,
                          bool may_be_wide) {
  return (is_float(sample.type) ? for_floats : for_integers)(sample, low, high, trusts_sample,
                                                             may_be_wide);
}

double log_spacing(Type type, const Numbering& plain, u64 bits) {
  if (!is_float(type)) return rough_log2(plain.divisor);
  const double size = absolute(to_double(type, bits));
  return std::floor(rough_log2(size)) - encoding_of(type).mantissa_bits + plain.zeros;
}

bool is_dense(const Sample& sample, const Numbering& plain) {
  const u64 unit = is_float(sample.type) ? u64{1} << plain.zeros : plain.divisor;
  int closest = 0;
  for (const Sample::Point& point : sample.points)
    for (const auto& [near, far] : point.before)
      closest += near && whole_distance(rank_of(sample.type, point.own),
                                        rank_of(sample.type, *near)) == unit;
  return closest >= 4;
}

}  // namespace exact
