// How a spline code becomes a token and raw bits, and the tables that code tokens, for the CPU and
// the GPU alike.
#pragma once

#include "rans/slots.hpp"
#include "spline/passes.hpp"
#include "tile/numbers.hpp"

namespace spline {

template <class Real>
constexpr int kMantissaBits = sizeof(Real) == 4 ? 23 : 52;

// Codes are whole numbers held in floats, and are smaller than this.
template <class Real>
SHARED Real largest_code() {
  return Real(u64{1} << (kMantissaBits<Real> - 1));
}

// To the nearest whole number, ties to even, for anything up to largest_code(). Never -0.
template <class Real, class T>
SHARED T nearest(T value) {
  return (value + 3 * largest_code<Real>()) - 3 * largest_code<Real>();
}

// The code of a value that is stored exactly is -0, which counts as 0 for its neighbours.
template <class Real, class T>
SHARED auto is_escape(T code) {
  return pattern_of(code) == pattern_of(-Real(0));
}

// Tokens are coded in steps, one for each lane of the rANS coder.
constexpr int kStepCodes = 32;
constexpr int kPrecision = 11;
constexpr int kContexts = 32;

// Tokens 0 to 30 are the codes -15 to 15. The rare token stands for one that the table lacks, which
// follows in 8 raw bits. After the escape come four tokens for each power of two.
constexpr u32 kZeroToken = 15;
constexpr u32 kRareToken = 2 * kZeroToken + 1;
constexpr u32 kEscapeToken = kRareToken + 1;
constexpr u32 kFirstLargeToken = kEscapeToken + 1;
constexpr int kFirstLargeBits = 4;
constexpr int kMostTokens = 256;

// Large codes below this token have at most 15 raw bits, and a float holds them exactly.
constexpr u32 kFirstWideToken = kFirstLargeToken + 4 * (16 - (kFirstLargeBits - 1));

// A symbol is a context, and below that a token.
constexpr int kSymbols = kContexts * kMostTokens;

template <class Real>
SHARED constexpr int token_count() {
  return kFirstLargeToken + 4 * (kMantissaBits<Real> - 1 - kFirstLargeBits);
}

// A large token is the exponent and the first two bits of the mantissa, less this.
template <class Real>
SHARED WordOf<Real> large_token_bias() {
  return (bits_of(Real(1 << kFirstLargeBits)) >> (kMantissaBits<Real> - 2)) - kFirstLargeToken;
}

// T is a Real, or a vector of them, and the tokens are integers of its width.
template <class Real, class T>
SHARED auto small_token_of(T code) {
  return pattern_of(code + (3 * largest_code<Real>() + kZeroToken)) & 0xFF;
}

template <class Real, class T>
SHARED auto token_of_code(T code) {
  using Tokens = decltype(pattern_of(code));
  const T size = absolute(code);
  const Tokens large =
      (pattern_of(size) >> (kMantissaBits<Real> - 2)) - SignedOf<Real>(large_token_bias<Real>());
  return size <= Real(kZeroToken) ? small_token_of<Real>(code) : large;
}

// The same, for what may be an escape.
template <class Real, class T>
SHARED auto token_of(T code) {
  using Tokens = decltype(pattern_of(code));
  return is_escape<Real>(code) ? Tokens{} + SignedOf<Real>{kEscapeToken}
                               : token_of_code<Real>(code);
}

// The raw bits of a large code are the rest of its mantissa and then its sign.
template <class Token>
SHARED Token large_raw_count(Token token) {
  return ((token - kFirstLargeToken) >> 2) + (kFirstLargeBits - 1);
}

template <class Real>
SHARED u32 raw_count(u32 token) {
  return token < kEscapeToken    ? 0
         : token == kEscapeToken ? 8 * sizeof(Real)
                                 : large_raw_count(token);
}

// Whether a token needs more than one take of raw bits from the state.
SHARED bool needs_slow_way(u32 token) {
  return (token - kRareToken < kFirstLargeToken - kRareToken) | (token >= kFirstWideToken);
}

template <class Real, class Word>
SHARED Word large_raw_bits(Word code_bits, Word count) {
  const Word rest = code_bits << (8 * sizeof(Real) - kMantissaBits<Real> + 2);
  return rest >> (u32(8 * sizeof(Real) + 1) - count) << 1 | code_bits >> (8 * sizeof(Real) - 1);
}

// Also takes vectors of floats' bits.
template <class Real, class Word>
SHARED Word large_code_bits(Word token, Word raw, Word count) {
  constexpr u32 kRest = kMantissaBits<Real> - 2;
  return (token + large_token_bias<Real>()) << kRest | raw >> 1 << (kRest + 1 - count) |
         raw << (8 * sizeof(Real) - 1);
}

// A table gives a token and its opposite one root, whose square is their weight.
constexpr int kMostRoots = kMostTokens - kZeroToken;
constexpr int kLargestRoot = 1023;

// Half the square root of a count below 2^20, to the nearest whole number, and at least 1.
SHARED int root_of(u32 count) {
  u32 root = 0;
  for (u32 bit = 1 << bit_length(count) / 2; bit; bit >>= 1)
    if ((root + bit) * (root + bit) <= count) root += bit;
  return greater<int>((root + 1) / 2, 1);
}

struct Table {
  int length;
  u16 roots[kMostRoots];
  bool is_binary;  // Whether its only codes are 0 and 1.

  SHARED int tokens() const { return greater<int>(length + kZeroToken, kRareToken + 1); }

  // Some token always has a slot.
  SHARED u32 weight(int token) const {
    const int root = token < int(kZeroToken) ? kZeroToken - token : token - kZeroToken;
    const bool has_opposite = root > 0 && root <= int(kZeroToken) && !is_binary;
    const u32 own = root < length ? roots[root] * roots[root] << !has_opposite : 0;
    if (is_binary) return root == 0 ? greater(own, 1u) : token == kZeroToken + 1 ? own : 0;
    return token == kRareToken ? 1 : own;
  }

  SHARED void frequencies(u32* out) const {
    u32 weights[kMostTokens];
    for (int token = 0; token < tokens(); ++token) weights[token] = weight(token);
    rans::share_slots(weights, tokens(), kPrecision, out);
  }

  // Roots spend their precision where the counts justify it.
  template <class Count>
  SHARED void fit(const Count* counts, int token_limit) {
    while (token_limit > int(kRareToken) && !counts[token_limit - 1]) --token_limit;
    u64 total = 0;
    for (int token = 0; token < token_limit; ++token) total += counts[token];
    const int shift = greater(bit_length(total) - 20, 0);
    length = 0;
    for (int root = 0; total && root + int(kZeroToken) < token_limit; ++root) {
      u64 count = counts[kZeroToken + root];
      if (root > 0 && root <= int(kZeroToken)) count += counts[kZeroToken - root];
      roots[root] = count ? root_of(u32(count >> shift)) : 0;
      if (count) length = root + 1;
    }
  }
};

}  // namespace spline
