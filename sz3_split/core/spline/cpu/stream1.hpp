// Version 1 of the spline stream, which is still decoded and no longer written.
// docs/spline-stream-1.md specifies it.
//
// Fresh points are black or white, as on a chessboard. Two that follow each other in a row form a
// cell, so a cell has one of each colour. A run is the codes of one colour, by cell.
#pragma once

#include "spline/bits.hpp"
#include "spline/contexts.hpp"
#include "spline/interpolation.hpp"

namespace spline::stream1 {

constexpr int kSegmentValues = 1 << 18;
constexpr int kBlack = 0, kWhite = 1;

struct Pass : PassShape {
  int neighbour_weights[3];
  int levels[2];
  Index rows, row_cells, cells;

  // How far, in cells, a white point's context looks to either side.
  SHARED Index margin() const { return rows > 1 ? row_cells : 1; }

  // The position of a row's first point.
  SHARED Axes row_at(Index row) const { return point_at(row / fresh[2], row % fresh[2], 0); }

  // How many cells away the rows on either side are, along axis 1 or 2, mirrored at the ends.
  SHARED Index side_cells(const Axes& at, int across, int side) const {
    if (fresh[across] == 1) return 0;
    const int direction = at[across] == 0 ? 1 : at[across] == fresh[across] - 1 ? -1 : side;
    return direction * (across == 1 ? fresh[2] : 1) * row_cells;
  }
};

// The colour of a row's even points, which is also where its black points lie within their cells.
SHARED int row_parity(const Axes& at) { return (at[1] + at[2]) & 1; }

// A run's level is the typical size of its codes, in steps of half a power of two.
constexpr int kHighestLevel = 127;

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

// Whether a cell lacks this colour's point, as the last of an odd row does.
SHARED bool is_padding(const Pass& pass, const Axes& row, Index cell, int colour) {
  return 2 * cell + (colour ^ row_parity(row)) >= pass.fresh[kRowAxis];
}

// Turns the interpolations and the codes of a row's cells into values.
template <class Real>
class CellRestorer {
 public:
  SHARED CellRestorer(const Pass& pass, const Axes& row, Real step, bool is_whole)
      : step_(step),
        rounder_(is_whole ? 3 * largest_code<Real>() : 0),
        sides_{{pass.side_cells(row, 1, -1), pass.side_cells(row, 1, 1)},
               {pass.side_cells(row, 2, -1), pass.side_cells(row, 2, 1)},
               {0, 1 - 2 * row_parity(row)}} {
    for (int k = 0; k < 3; ++k) weights_[k] = step * (Real(pass.neighbour_weights[k]) / 64);
  }

  SHARED Real black(Real guess, Real code) const {
    return ((guess + rounder_) - rounder_) + code * step_;
  }

  // `blacks` is the cell's black code. The run has a 0 at either end.
  SHARED Real white(Real guess, Real code, const Real* blacks) const {
    const auto part = [&](int k) INLINED {
      return weights_[k] * (blacks[sides_[k][0]] + blacks[sides_[k][1]]);
    };
    return black(guess + ((part(0) + part(1)) + part(2)), code);
  }

 private:
  Real step_, rounder_, weights_[3];
  Index sides_[3][2];
};

template <class Real>
struct Header {
  Real step, origin;
  int pass_count, table_count;
  Index segments;
  Pass passes[kMostPasses];
  Table tables[kContexts];

  // Returns the header's size, or -1 if it is damaged. All fields must start at 0.
  SHARED i64 read(const u8* in, i64 size, const Axes& shape) {
    BitReader reader(in, size);
    pass_count = pass_count_of(shape);
    segments = ceil_div(volume(shape), kSegmentValues);
    transfer_step_and_origin(reader, step, origin);
    for (int p = 0, level = 0; p < pass_count; ++p) {
      Pass& pass = passes[p];
      transfer_axis_and_edge(reader, pass);
      transfer_weights(reader, pass.weights, kUsualWeights, 3, 1023);
      for (int& weight : pass.weights) weight *= kWeightUnit / 256;
      transfer_weights(reader, pass.neighbour_weights, 3, 3, 1023);
      level = transfer_near(reader, pass.levels[kBlack], level, 1, 0, kHighestLevel);
      transfer_near(reader, pass.levels[kWhite], level, 0, 0, kHighestLevel);
    }
    transfer_tables<Real>(reader, table_count, tables);
    const i64 header_size = reader.finish();
    if (!reader.sound() || !lay_out_passes(passes, pass_count, shape)) return -1;
    for (int p = 0; p < pass_count; ++p) {
      Pass& pass = passes[p];
      pass.rows = pass.fresh[0] * pass.fresh[1] * pass.fresh[2];
      pass.row_cells = (pass.fresh[kRowAxis] + 1) / 2;
      pass.cells = pass.rows * pass.row_cells;
    }
    return header_size;
  }
};

// The cells of a run that a segment codes, in whole steps.
struct CellRange {
  Index begin, end;

  SHARED CellRange(const Pass& pass, Index segment, Index segments) {
    const Index steps = ceil_div(pass.cells, kStepCodes), each = (steps + segments - 1) / segments;
    begin = lesser(segment * each, steps) * kStepCodes;
    end = lesser((segment + 1) * each, steps) * kStepCodes;
  }
};

}  // namespace spline::stream1
