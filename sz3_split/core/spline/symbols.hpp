// How a spline code becomes a token and raw bits, and which table codes the token, for the CPU and
// the GPU alike.
#pragma once

#include "rans/slots.hpp"
#include "spline/points.hpp"

namespace spline {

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

// A symbol is a context and a token. A cell's two make 32 bits, the black in the low half.
constexpr int kSymbols = kContexts * kMostTokens;

template <class Real>
SHARED constexpr int token_count() {
  return kFirstLargeToken + 4 * (Ieee<Real>::kMantissaBits - 1 - kFirstLargeBits);
}

// A large token is the exponent and the first two bits of the mantissa, less this.
template <class Real>
SHARED WordOf<Real> large_token_bias() {
  return (bits_of(Real(1 << kFirstLargeBits)) >> (Ieee<Real>::kMantissaBits - 2)) -
         kFirstLargeToken;
}

template <class Real>
SHARED WordOf<Real> token_of(Real code) {
  const Real size = absolute(code);
  const WordOf<Real> small = bits_of(code + (3 * largest_code<Real>() + kZeroToken)) & 0xFF;
  const WordOf<Real> large =
      (bits_of(size) >> (Ieee<Real>::kMantissaBits - 2)) - large_token_bias<Real>();
  const WordOf<Real> token = size <= kZeroToken ? small : large;
  return is_escape(code) ? WordOf<Real>{kEscapeToken} : token;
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
  const Word rest = code_bits << (8 * sizeof(Real) - Ieee<Real>::kMantissaBits + 2);
  return rest >> (u32(8 * sizeof(Real) + 1) - count) << 1 | code_bits >> (8 * sizeof(Real) - 1);
}

// Also takes vectors of floats' bits.
template <class Real, class Word>
SHARED Word large_code_bits(Word token, Word raw, Word count) {
  constexpr u32 kRest = Ieee<Real>::kMantissaBits - 2;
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

  SHARED int tokens() const { return greater<int>(length + kZeroToken, kRareToken + 1); }

  // The rare token always has a slot.
  SHARED void frequencies(u32* out) const {
    u32 weights[kMostTokens];
    for (int token = 0; token < tokens(); ++token) {
      const int root = token < int(kZeroToken) ? kZeroToken - token : token - kZeroToken;
      const bool has_opposite = root > 0 && root <= int(kZeroToken);
      weights[token] = root < length ? roots[root] * roots[root] << !has_opposite : 0;
    }
    weights[kRareToken] = 1;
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

// In a long run, only every so many steps are counted for the tables.
SHARED int counting_stride(const Pass& pass) {
  return pass.cells > 1 << 14 ? 8 : pass.cells > 1 << 10 ? 4 : 1;
}

// A run's level is the typical size of its codes, in steps of half a power of two.
constexpr int kHighestLevel = 127;

SHARED float level_size(int level) { return bit_cast<float>(bits_of(0x1p-10f) + (level << 22)); }

// log2(1 + size) in 256ths, linear between powers of two.
SHARED u32 log_size(float size) { return (bits_of(1 + size) - bits_of(1.0f)) >> 15; }

// From the sum of log_size over a run. Unlike a plain mean, it shrugs off a few huge codes.
SHARED int level_of(u64 log_sizes, Index cells) {
  const u32 mean = u32((log_sizes << 8) / u64(cells)) << 7;
  const float size = greater(bit_cast<float>(bits_of(1.0f) + mean) - 1, level_size(0));
  return lesser(int((bits_of(size) - bits_of(level_size(0)) + (1 << 21)) >> 22), kHighestLevel);
}

// Estimates the size of a pass's codes, and so picks their tables. A cell's activity is the size of
// its codes relative to the pass's levels. It inherits the sum of two from the pass before.
struct Expectation {
  static constexpr float kFloor = 0x1p-7f;
  static constexpr int kAround = 4;
  static constexpr float kNeighbourShare = 0.5f;
  static constexpr float kMemory = 1.25f;
  static constexpr float kPrior = 0.25f;

  float black_by_inherited, white_by_inherited, white_by_neighbours;
  float activity_by_inherited, activity_by_own;
  Index row;
  u32 last_context;

  // Contexts past the last table share it.
  SHARED explicit Expectation(const Pass& pass, int tables = kContexts)
      : row(pass.margin()), last_context(tables - 1) {
    const float black = level_size(pass.levels[kBlack]), white = level_size(pass.levels[kWhite]);
    black_by_inherited = 0.5f * black;
    const float trust = kNeighbourShare * black / (black + kPrior / 4);
    white_by_inherited = 0.5f * white * (1 - trust);
    white_by_neighbours = white * trust / (kAround * black);
    const float memory = kMemory * (black + white) + kPrior;
    activity_by_own = 1 / ((black + white) + memory);
    activity_by_inherited = 0.5f * memory * activity_by_own;
  }

  SHARED u32 context_of(float size) const {
    return lesser((bits_of(size + kFloor) - bits_of(kFloor)) >> 23, last_context);
  }

  SHARED u32 black_context(float inherited) const {
    return context_of(black_by_inherited * inherited);
  }

  // `black` is the cell's black code. The run has a row of 0s at either end.
  template <class Real>
  SHARED u32 white_context(float inherited, const Real* black) const {
    const Real around =
        (absolute(black[-row]) + absolute(black[row])) + (absolute(black[0]) + absolute(black[-1]));
    return context_of(white_by_inherited * inherited + white_by_neighbours * float(around));
  }

  template <class Real>
  SHARED u32 symbols(float inherited, const Real* black, Real white) const {
    return (black_context(inherited) << 8 | white_context(inherited, black) << 24) |
           u32(token_of(*black) | token_of(white) << 16);
  }

  template <class Real>
  SHARED float activity(float inherited, Real black, Real white) const {
    return activity_by_inherited * inherited +
           activity_by_own * float(absolute(black) + absolute(white));
  }
};

// The two cells of the pass before from which each cell of one plane inherits.
class Parents {
 public:
  SHARED Parents(const Pass& before, const Pass& pass, const Axes& at)
      : row_step_(pass.axis == 2),
        row_shift_(before.axis == 2),
        cell_shift_(before.axis == kRowAxis),
        last_row_(before.fresh[2] - 1),
        row_cells_(before.row_cells) {
    for (int side = 0; side < 2; ++side) {
      const auto along = [&](int a) {
        return lesser((at[a] + (a == pass.axis ? side : 0)) >> (a == before.axis),
                      before.fresh[a] - 1);
      };
      planes_[side] = (along(0) * before.fresh[1] + along(1)) * before.fresh[2];
    }
  }

  SHARED bool are_halved() const { return cell_shift_; }

  // As its first cell.
  SHARED Index row(int side, Index row) const {
    return (planes_[side] + lesser((row + side * row_step_) >> row_shift_, last_row_)) * row_cells_;
  }

  SHARED Index cell(Index cell) const { return lesser(cell >> cell_shift_, row_cells_ - 1); }

 private:
  int row_step_, row_shift_, cell_shift_;
  Index last_row_, row_cells_;
  Index planes_[2];
};

constexpr float kFirstInherited = 2;

// A cell that lacks a colour's point has the code 0 there, in context 0.
SHARED u32 with_padding(u32 symbols, int colour) {
  return colour == kBlack ? (symbols & 0xFFFF0000) | kZeroToken
                          : (symbols & 0xFFFF) | kZeroToken << 16;
}

// Whether a cell lacks this colour's point, as the last of an odd row does.
SHARED bool is_padding(const Pass& pass, const Axes& row, Index cell, int colour) {
  return 2 * cell + (colour ^ row_parity(row)) >= pass.fresh[kRowAxis];
}

}  // namespace spline
