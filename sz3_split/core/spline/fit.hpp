// How the spline encoder fits a pass's weights by least squares, for the CPU and the GPU alike.
//
// A sample is four fresh points: one of a piece of a row, and those above it, behind it, and both.
// Three fits follow each other, each to what the one before has left: the interpolation's weights,
// the neighbours' weights, and the side weight.
#pragma once

#include "spline/prediction.hpp"
#include "spline/tuning.hpp"

namespace spline {

// Samples come in pieces of rows, which suits vectors and caches.
constexpr int kPiece = 16;
constexpr int kUsualPieces = 64, kMostPieces = 512;
constexpr int kSampleRows = 1 + kNeighbours;

struct Pieces {
  Index per_row, all;
  int count;

  SHARED Pieces(const Pass& pass, Style style)
      : per_row(ceil_div(pass.fresh[kRowAxis], kPiece)),
        all(pass.bricks.planes * pass.bricks.rows * per_row) {
    const Index wanted = style.high_effort ? clamped<Index>(all / 2, 16, kMostPieces)
                                           : clamped<Index>(all / 48, 8, kUsualPieces);
    count = volume(pass.fresh) < kFewestPointsToTune ? 0 : int(lesser(wanted, all));
  }

  // The first point of one of a piece's rows, which are numbered as the neighbours are, from 1.
  // False if the pass lacks that row. There is a piece in each of `count` equal parts of the pass.
  SHARED bool start(const Pass& pass, int piece, int which, Axes& at) const {
    const Index index = Index((i64{all} * piece + draw(piece, 0, all)) / count),
                line = index / per_row;
    const Index plane = line / pass.fresh[2] - which / 2, row = line % pass.fresh[2] - which % 2;
    at = pass.point_at(greater<Index>(plane, 0), greater<Index>(row, 0),
                       (index - line * per_row) * kPiece);
    return plane >= 0 && row >= 0;
  }
};

// What keeps a fit from following its samples' noise. More samples need less of it.
struct Regularization {
  float floor;  // The size, in steps, below which errors count by their squares.
  double line_ridge, neighbour_ridge;  // In full equations.
  double for_time;  // The share of the squared error that further terms must take away.
};

template <int kLineTerms>
SHARED constexpr Regularization regularization_for() {
  return kLineTerms == kWideWeights ? Regularization{12, 3, 0.02, 0}
                                    : Regularization{4, 60, 0.1, 0.005};
}

// The squares of 128 such numbers add up within 32 bits.
constexpr int kEquationSize = 4000;
constexpr double kFullSquare = kEquationSize * kEquationSize;

// One equation of a fit, void if it holds NaN: the terms that should add up to the last. It is
// scaled to about unit size, since a code's cost grows only with the logarithm of its error.
template <int kTerms>
struct Equation {
  i32 terms[kTerms + 1];  // At most kEquationSize.

  // Both are in steps. `share` is how much the terms count for the size: 1, or a half.
  SHARED Equation(const float (&steps)[kTerms + 1], float share, float floor) {
    float size = floor + absolute(steps[kTerms]);
    for (int k = 0; k < kTerms; ++k) size += share * absolute(steps[k]);
    const float scale = share * kEquationSize / size;
    for (int k = 0; k <= kTerms; ++k)
      terms[k] = i32(size < 0x1p100f ? nearest<float>(steps[k] * scale) : 0);
  }
};

// The samples' terms, in steps. A row that the pass lacks is all 0, and a point that it lacks is
// NaN.
template <int kTerms>
struct Samples {
  // The pitch keeps the arrays in different sets of a cache.
  static constexpr int kPitch = (kTerms == kWideWeights ? kMostPieces : kUsualPieces) * kPiece + 16;

  // For each row: the terms, and then what they should add up to.
  float of[kSampleRows][kTerms + 1][kPitch];
  float innovations[kPitch];

  // Calls put(term, value).
  template <class Real, class T, class Put>
  SHARED static void measure(const Terms<T, kTerms>& terms, T target, Real per_step, Put put) {
    UNROLLED
    for (int k = 0; k < kTerms; ++k)
      put(k, (k == 1 ? terms.of[1] - 3 * terms.of[0] : terms.of[k]) * per_step);
    put(kTerms, ((target - Real(0.5) * terms.inner) + Real(0.0625) * terms.of[0]) * per_step);
  }

  SHARED Equation<kTerms> for_weights(int row, int sample) const {
    float steps[kTerms + 1];
    UNROLLED
    for (int k = 0; k <= kTerms; ++k) steps[k] = of[row][k][sample];
    return {steps, 0.5f, regularization_for<kTerms>().floor};
  }

  // These need the weights that were fitted before them, as floats.

  SHARED Equation<kNeighbours> for_neighbours(const float* weights, int sample) {
    float steps[kSampleRows];
    UNROLLED
    for (int row = 0; row < kSampleRows; ++row) {
      float residual = of[row][kTerms][sample];
      UNROLLED
      for (int k = 0; k < kTerms; ++k) residual -= weights[k] * of[row][k][sample];
      // A decoder knows its neighbours only to a step.
      steps[(row + kNeighbours) % kSampleRows] = of[row][0][sample] =
          row ? nearest<float>(residual) : residual;
    }
    return {steps, 1, regularization_for<kTerms>().floor};
  }

  SHARED void find_innovation(const float* weights, int sample) {
    float innovation = of[0][0][sample];
    UNROLLED
    for (int k = 0; k < kNeighbours; ++k) innovation -= weights[k] * of[k + 1][0][sample];
    innovations[sample + 1] = innovation;
  }

  SHARED Equation<1> for_sides(int sample) const {
    const float* own = innovations + sample + 1;
    const float sides = nearest<float>(own[-1]) + nearest<float>(own[1]);
    const float steps[] = {sides,
                           u32(sample % kPiece - 1) < kPiece - 2 ? *own : not_a_number<float>()};
    return {steps, 1, regularization_for<kTerms>().floor};
  }
};

// The sums of the products of the equations' terms. Only j <= i is filled.
template <int kTerms>
struct Moments {
  i64 of[kTerms + 1][kTerms + 1];

  // Leaves the weights 0 unless they should save more bits on `points` than they cost to store.
  // Those past the first `free` cost time too, and must take `for_time` of the squared error away.
  SHARED void solve(Index points, int unit, int free, Regularization regularization, int* weights,
                    float* reals) const {
    double matrix[kTerms + 1][kTerms + 1], solution[kTerms];
    for (int i = 0; i <= kTerms; ++i)
      for (int j = 0; j <= i; ++j) matrix[i][j] = double(of[i][j]);
    // The ridge keeps a term that is absent, or a copy of another, from running away. It grows
    // where few samples have any error, as in a tile that is flat but for a clump.
    const double ridge = (free ? regularization.line_ridge : regularization.neighbour_ridge) /
                         (1 + matrix[kTerms][kTerms] / kFullSquare) * kFullSquare;
    for (int i = 0; i < kTerms; ++i) matrix[i][i] += matrix[i][i] * 0x1p-12 + 16 + ridge;
    double left[kTerms + 1];  // The squared error after so many terms.
    for (int k = 0; k < kTerms; ++k) {
      left[k] = matrix[kTerms][kTerms];
      for (int i = k + 1; i <= kTerms; ++i) {
        const double factor = matrix[i][k] / matrix[k][k];
        for (int j = k + 1; j <= i; ++j) matrix[i][j] -= factor * matrix[j][k];
      }
    }
    left[kTerms] = matrix[kTerms][kTerms];
    // As a share of the squared error: a weight costs about 10 bits.
    const double each = 15 / double(points);
    int used = left[free] - left[kTerms] >
                       ((kTerms - free) * each + regularization.for_time) * left[kTerms]
                   ? kTerms
                   : free;
    if (left[0] - left[used] <= used * each * left[used]) used = 0;
    for (int k = kTerms - 1; k >= 0; --k) {
      double rest = matrix[kTerms][k];
      for (int i = k + 1; i < kTerms; ++i) rest -= matrix[i][k] * solution[i];
      const double largest = kLargestWeight;
      weights[k] =
          k < used ? int(nearest<double>(clamped(rest / matrix[k][k] * unit, -largest, largest)))
                   : 0;
      reals[k] = float(solution[k] = double(weights[k]) / unit);
    }
  }

  SHARED void solve_weights(Pass& pass, Regularization regularization, float* reals) const {
    solve(volume(pass.fresh), kWeightUnit, kLineWeights, regularization, pass.weights, reals);
  }

  SHARED void solve_neighbours(Pass& pass, Regularization regularization, float* reals) const {
    solve(volume(pass.fresh), kNeighbourUnit, 0, regularization, pass.neighbour_weights, reals);
  }

  SHARED void solve_sides(Pass& pass, Regularization regularization) const {
    float real;
    solve(volume(pass.fresh), kNeighbourUnit, 0, regularization, &pass.side_weight, &real);
  }
};

}  // namespace spline
