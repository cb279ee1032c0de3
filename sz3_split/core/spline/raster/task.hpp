// The raster form of spline, as a device offers it. docs/spline-raster.md specifies it.
//
// Values are rounded to a grid, and each is predicted from those before it. The 32 lanes of rANS
// take 32 lines at once, each a few values behind the line above. So every value knows the errors
// of its nearest neighbours, which suits rough data, and it knows the holes, which cost nothing.
#pragma once

#include "spline/grid.hpp"
#include "spline/interpolation.hpp"
#include "spline/tokens.hpp"

namespace spline::raster {

constexpr int kTerms = 9, kShares = 5;
constexpr int kShareUnit = 64;
constexpr u32 kSpanBits = 22;

// How the indices of a tile are predicted. Its numbers count from the first index.
struct Model {
  i32 first;
  u32 span, middle;
  int weights[kTerms];
  int shares[kShares];  // What each neighbour's error counts for in a context.
};

// A piece of a row.
struct Line {
  i64 plane, row, column;
  i32 width;  // 0 if it lies outside the tile or the segment.
  bool has_above, has_behind;
};

// Cuts a tile into lines, and those into segments.
//
// The steps of a segment, with their 32 lanes, make an array of cells. Value x of line j is in cell
// j * pitch + 32 * x, so each neighbour lies a fixed number of cells earlier.
class Layout {
 public:
  static constexpr int kWidest = 256, kTallest = 32;

  Layout() = default;

  SHARED Layout(const View& view, bool is_bitmap)
      : planes_(view.shape[0] * view.shape[1]), rows_(view.shape[2]), columns_(view.shape[3]) {
    // Each segment takes some 30 bytes, which is much for a bitmap.
    const i64 cells_a_segment = is_bitmap ? 1 << 19 : 1 << 17;
    pieces_ = ceil_div(columns_, kWidest);
    width_ = ceil_div(columns_, pieces_);
    skew = greater<i32>(ceil_div(width_, kStepCodes), 2);
    pitch = skew * kStepCodes + 1;
    const i64 bands = planes_ > 1 ? ceil_div(rows_, kTallest) : 1;
    height_ = planes_ > 1 ? ceil_div(rows_, bands) : rows_;
    behind = planes_ > 1 ? height_ * pitch : 0;
    lines_ = bands * pieces_ * planes_ * height_;
    const i64 unit = planes_ > 1 ? height_ : 1;
    lines_each_ = ceil_div(lines_ / unit, ceil_div(lines_ * pitch, cells_a_segment)) * unit;
    segments = (lines_ - 1) / lines_each_ + 1;
  }

  SHARED i32 lines_in(i64 segment) const {
    return lesser(lines_each_, lines_ - segment * lines_each_);
  }

  SHARED i32 steps_in(i64 segment) const {
    return (lines_in(segment) - 1) * pitch / kStepCodes + width_;
  }

  // No segment has more.
  SHARED i64 cells_each() const { return steps_in(0) * kStepCodes; }

  // `number` counts within the segment.
  SHARED Line line(i64 segment, i32 number) const {
    if (number >= lines_in(segment)) return {};
    const i64 all = segment * lines_each_ + number, sheet = all / height_, tower = sheet / planes_;
    const i64 band = tower / pieces_, y = all - sheet * height_;
    Line found{sheet - tower * planes_,
               band * height_ + y,
               (tower - band * pieces_) * width_,
               0,
               false,
               false};
    if (found.row >= rows_ || found.column >= columns_) return {};
    found.width = lesser<i64>(width_, columns_ - found.column);
    found.has_above = y > 0 && number > 0;
    found.has_behind = found.plane > 0 && number >= height_;
    return found;
  }

  i32 skew;    // How many steps a lane starts after the one before it.
  i32 pitch;   // The steps that a lane takes for a line, and the cells to the line above.
  i32 behind;  // The cells to the line in the plane behind, or 0 if there is one plane.
  i64 segments;

 private:
  i64 planes_, rows_, columns_, pieces_, height_, lines_, lines_each_;
  i32 width_;
};

struct Task {
  Field field;  // With its axes arranged. For a bitmap, only its shape counts.
  double step, origin;
  Model model;  // Only for an encoder.

  // Whether the values are the bits of the bitmap. Otherwise that marks a decoder's holes, or is
  // null; an encoder knows them by their NaN.
  bool is_bitmap;
  u64* bitmap;
  View places;  // As the field's values, but with strides that count the bitmap's bits.

  Bytes stream;  // Only for a decoder.

  SHARED Layout layout() const { return {field.values, is_bitmap}; }

  template <class Real>
  SHARED Grid<Real> grid() const {
    return {Real(step), Real(origin) + 0, field};
  }
};

// What a sample says of a tile.
struct Probe {
  Model model;
  double origin;  // Where the values cluster between two points, it is that of a grid through them.
  i64 samples;    // None is a hole.
  i64 misses;     // How many the model does not predict exactly.
  i64 cost;       // The sum of cost_of() for their codes.
  // How many differ from the value before them by less than the task's `fine` steps, and how many
  // by more. Equal ones are neither.
  i64 fine, coarse;
  // For each axis but the rows': the cost of the bends along a row, and that of their differences
  // from those about half that axis away. Both are 0 if the axis was not looked at.
  i64 bends[kRowAxis], moved_bends[kRowAxis];
};

struct ProbeTask : Task {
  double fine;
  bool is_thorough;  // It then takes more samples, and finds the model's shares too.
};

}  // namespace spline::raster
