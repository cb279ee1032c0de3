// How the CPU's spline encoder adds up its samples: equations for the weights, symbols for the
// tables.
#pragma once

#include "spline/cpu/rows.hpp"
#include "spline/tuning.hpp"

namespace spline::ISA {

// The equations of a fit, by term.
template <int kTerms>
class Equations {
 public:
  template <class EquationOf>
  INLINE void add_piece(EquationOf equation_of) {
    const Index first = count_;
    in_vectors<kPiece>(kPiece, [&](Index i) INLINED {
      const Equation<kTerms> equation = equation_of(i);
#pragma GCC unroll 8
      for (int k = 0; k <= kTerms; ++k) terms_[k][first + i] = equation.terms[k];
    });
    count_ += kPiece;
  }

  Moments<kTerms> moments() {
    Moments<kTerms> moments{};
    constexpr Index kBatch = 64;  // Its products add up within 32 bits.
    for (auto& terms : terms_) std::fill_n(terms + count_, kBatch, 0);
    for (Index first = 0; first < count_; first += kBatch) {
      for (int i = 0; i <= kTerms; ++i) {
        for (int j = 0; j <= i; ++j) {
          i32 sum = 0;
          for (Index k = 0; k < kBatch; ++k) sum += terms_[i][first + k] * terms_[j][first + k];
          moments.of[i][j] += sum;
        }
      }
    }
    return moments;
  }

 private:
  alignas(64) i16 terms_[kTerms + 1][kMostPieces * kPiece + 64];
  Index count_ = 0;
};

// Counts symbols.
class Histogram {
 public:
  Histogram(int tokens, Workspace& workspace)
      : tokens_(tokens), counts_(workspace.take<Counts>(1)->of) {
    cover(0);
  }

  int contexts() const { return contexts_; }

  void add(const Pass& pass, const u32* cells) {
    const int stride = counting_stride(pass);
    for (Index first = 0; first < pass.cells; first += stride * kStepCodes) {
      const Index left = pass.cells - first;
      left < kStepCodes ? add_cells(cells + first, left, stride)
                        : add_cells(cells + first, kStepCodes, stride);
    }
  }

  void fit(int context, Table& table) const {
    u64 totals[kMostTokens];
    for (int token = 0; token < tokens_; ++token)
      totals[token] =
          counts_[0][context * kMostTokens + token] + counts_[1][context * kMostTokens + token];
    table.fit(totals, tokens_);
  }

 private:
  // A set for each colour shortens the wait when one symbol repeats.
  using Set = u64[kSymbols + 40];

  struct Counts {
    Set of[2];
  };

  INLINE void add_cells(const u32* cells, int count, int weight) {
    const auto symbol = [=](int i) {
      return load<u16>(reinterpret_cast<const u8*>(cells) + 2 * i);
    };
    u16 highest = 0;
    for (int i = 0; i < 2 * count; ++i) highest = std::max(highest, symbol(i));
    cover(highest / kMostTokens);
    Set* const counts = counts_;
#pragma GCC unroll 16
    for (int i = 0; i < count; ++i) {
      counts[kBlack][symbol(2 * i)] += weight;
      counts[kWhite][symbol(2 * i + 1)] += weight;
    }
  }

  INLINE void cover(int context) {
    for (; contexts_ <= context; ++contexts_)
      for (int set : {0, 1}) std::fill_n(counts_[set] + contexts_ * kMostTokens, tokens_, 0);
  }

  const int tokens_;
  Set* const counts_;
  int contexts_ = 0;
};

}  // namespace spline::ISA
