// The difference form of spline, as a device offers it. docs/spline-differences.md specifies it.
//
// Values are rounded to a grid, so none waits for its neighbour and one sweep does all. Their
// differences go in groups, each as wide as its largest needs. Only the top few bits of each are
// worth an entropy coder, and several of those share one of its bytes.
#pragma once

#include "spline/grid.hpp"

namespace spline::differences {

constexpr int kGroup = 16;
// A brick has up to so many planes. Each of those is up to so many lines, of so many values.
constexpr int kBrickPlanes = 16, kLines = 16, kLine = 256;
constexpr u32 kWidest = 32;

// The top bits of a group go to the quads, with four values a byte, or to the pairs.
SHARED constexpr u32 top_bits_of(u32 width) { return width == 0 ? 0 : width <= 2 ? 2 : 4; }
SHARED constexpr u32 low_bits_of(u32 width) { return width > 4 ? width - 4 : 0; }

// What an encoder gives a group whose differences need so many bits.
SHARED constexpr u32 width_for(u32 bits) { return top_bits_of(bits) + low_bits_of(bits); }

// The length of this is that of a difference in two's complement.
template <class Words>
SHARED Words width_marks(Words difference) {
  return difference ^ difference << 1;
}

// What groups turn into, beside a byte for their width.
enum Part { kQuads, kPairs, kLowBits, kParts };

SHARED constexpr u32 bytes_in(int part, u32 width) {
  if (part == kLowBits) return kGroup / 8 * low_bits_of(width);
  return top_bits_of(width) == (part == kQuads ? 2 : 4) ? kGroup / 8 * top_bits_of(width) : 0;
}

struct Brick {
  i64 plane, row, column;  // Of its corner.
  i32 planes, rows, columns;
  i64 first_group;

  SHARED i32 groups_a_row() const { return (columns + kGroup - 1) / kGroup; }
  SHARED i32 groups() const { return planes * rows * groups_a_row(); }
};

// The bricks of a tile, in C order. Planes are counted through its first two axes.
class Bricks {
 public:
  Bricks() = default;

  // Every row of a brick starts with a large difference, unless they are taken across rows too.
  // So without those, a brick has fewer and longer rows.
  SHARED Bricks(const View& view, u32 axes)
      : planes_(view.shape[0] * view.shape[1]), rows_(view.shape[2]), columns_(view.shape[3]) {
    line_bits = axes & kAcrossRows ? 0 : lesser(bit_length((columns_ - 1) / kLine), 4);
    down_ = ceil_div(rows_, kLines >> line_bits);
    across_ = ceil_div(columns_, kLine << line_bits);
  }

  SHARED i64 count() const { return ceil_div(planes_, kBrickPlanes) * down_ * across_; }
  SHARED i64 groups() const { return planes_ * rows_ * ceil_div(columns_, kGroup); }

  template <class Number>
  SHARED Brick at(Number number) const {
    const Number band = number / Number(across_), layer = band / Number(down_);
    const i64 rows = kLines >> line_bits, columns = kLine << line_bits;
    Brick brick;
    brick.plane = i64(layer) * kBrickPlanes;
    brick.row = (band - layer * down_) * rows;
    brick.column = (number - band * across_) * columns;
    brick.planes = lesser<i64>(kBrickPlanes, planes_ - brick.plane);
    brick.rows = lesser(rows, rows_ - brick.row);
    brick.columns = lesser(columns, columns_ - brick.column);
    const i64 earlier_rows = brick.plane * rows_ + brick.planes * brick.row;
    brick.first_group = earlier_rows * ceil_div(columns_, kGroup) +
                        brick.planes * brick.rows * (brick.column / kGroup);
    return brick;
  }

  i32 line_bits;  // A row of a brick has 2 to the power of this many lines.

 private:
  i64 planes_, rows_, columns_, down_, across_;
};

struct Task {
  Field field;  // With its axes arranged.
  double step, origin;
  u32 axes;
  u32 widest;  // No group is wider.
  Bricks bricks;

  // Only for an encoder.
  bool has_holes;
  double error_unit;  // As in an EncodeTask.
  bool only_rounds;   // Whether their sum and the restored values are all that is wanted.
  View restored;      // Likewise, and arranged. Its data may be null.

  // A device's encoder makes its own room for these.
  u8* widths;
  Bytes parts[kParts];

  SHARED void set_axes(u32 chosen) { axes = chosen, bricks = Bricks(field.values, chosen); }

  // Whether the indices have 16 bits, and not 32.
  SHARED bool is_short() const { return widest <= 16; }

  template <class Real>
  SHARED Grid<Real> grid() const {
    return {Real(step), Real(origin) + 0, field};
  }

  // For an encoder: what a part may take of a group, or for all groups.
  SHARED u32 room_each(int part) const { return bytes_in(part, part == kQuads ? 2 : widest); }
  SHARED i64 room(int part) const { return room_each(part) * bricks.groups(); }
};

struct Split {
  Bytes widths, parts[kParts];
  i64 errors;  // As in a Stream.
};

// About the bits that a sample takes, for each set of axes.
struct Costs {
  u64 of[kAxisSets];
};

// A GPU gives each sample one thread of a block.
SHARED int samples_for(const Task& task) {
  return clamped<i64>(task.bricks.groups() / 256, 16, 256);
}

}  // namespace spline::differences
