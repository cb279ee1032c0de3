// The CPU's way through a spline pass, which its encoder and decoder share.
//
// Rows are taken in bands that fit the first-level cache. Each loop over a band or a row is simple
// enough for the compiler to vectorise, and runs on to a whole number of vectors. So it may write
// past its end, where a later one will write again, and what it computes there is never used.
#pragma once

#include <algorithm>

#include "common/memory.hpp"
#include "common/vectors.hpp"
#include "spline/cpu/spline.hpp"
#include "spline/header.hpp"
#include "tile/cpu/sweeps.hpp"

namespace spline::ISA {

constexpr Index kBandPoints = 2048;
constexpr Index kOvershoot = 32;

template <class Real>
struct alignas(64) BandBuffer {
  Real at[kBandPoints + 2 * kOvershoot];
};

// Calls body(0), body(1) and so on, up to `count` rounded up. The calls must be independent.
template <size_t kMultiple = 8, class Body>
INLINE void in_vectors(Index count, Body body) {
  const size_t rounded = ceil_div(count, kMultiple) * kMultiple;
  if (rounded == 0) __builtin_unreachable();
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
  for (size_t i = 0; i < rounded; ++i) body(Index(i));
}

// Unlike memcpy, it costs nothing to start.
template <class Real>
INLINE void copy_vectors(const Real* from, Index count, Real* to) {
  constexpr Index kEach = sizeof(u32x8) / sizeof(Real);
  for (Index i = 0; i < count; i += kEach) {
    store(to + i, load<u32x8>(from + i));
    asm("");  // Or the compiler makes one memcpy of the loop.
  }
}

// A lattice's rows start on whole vectors, and leave room for the taps past their ends.
constexpr Index padded_pitch(Index length) { return round_up(length + kTaps - 1, 8); }

// Rows of fresh points in one plane, or part of one long row.
struct Band {
  Axes at;
  Index rows, points;
  Index first_cell;  // In the run.

  INLINE Index row_cells() const { return size_t(points + 1) / 2; }
  INLINE Index cells() const { return rows * row_cells(); }

  // Calls body(row, its first cell within the band, its parity).
  template <class Body>
  INLINE void for_each_row(Body body) const {
    const Index count = rows, pitch = row_cells();
    int parity = row_parity(at);
    for (Index row = 0; row < count; ++row, parity ^= 1) body(row, row * pitch, parity);
  }

  // Sets the cells that have no point of this colour. `cells` starts at the band.
  template <class T>
  INLINE void pad(int colour, T* cells, T value) const {
    if (points % 2 == 0) return;
    for (Index row = colour == row_parity(at); row < rows; row += 2)
      cells[(row + 1) * row_cells() - 1] = value;
  }
};

template <class Body>
INLINE void for_each_band(const Pass& pass, Body body) {
  const Axes fresh = pass.fresh;
  const Index most_rows = std::max<Index>(kBandPoints / padded_pitch(pass.known[kRowAxis]), 1);
  const Index even_rows = ceil_div(fresh[2], ceil_div(fresh[2], most_rows));
  Index cell = 0;
  for (Index block = 0; block < fresh[0]; ++block) {
    for (Index plane = 0; plane < fresh[1]; ++plane) {
      for (Index row = 0; row < fresh[2]; row += even_rows) {
        for (Index point = 0; point < fresh[3]; point += kBandPoints) {
          const Band band{{{block, plane, row, point}},
                          std::min(even_rows, fresh[2] - row),
                          std::min(kBandPoints, fresh[3] - point),
                          cell};
          body(band);
          cell += band.cells();
        }
      }
    }
  }
}

// The Sides of each row of a band.
class BandSides {
 public:
  INLINE BandSides(const Pass& pass, const Band& band)
      : sides_(pass, band.at),
        apart_(pass.fresh[2] > 1 ? pass.row_cells : 0),
        first_(-band.at[2]),
        last_(first_ + pass.fresh[2] - 1) {}

  INLINE Sides of(Index row) const {
    Sides sides = sides_;
    sides.cells[1][0] = row == first_ ? apart_ : -apart_;
    sides.cells[1][1] = row == last_ ? -apart_ : apart_;
    return sides;
  }

 private:
  Sides sides_;
  Index apart_, first_, last_;
};

// Of every so many values, the even and the odd ones. It may also fetch what lies `ahead` of them.
template <Index kStride = 1, bool kFetches = false, class Value, class Real>
INLINE void split(const Value* both, Index pairs, Real* even, Real* odd, Index ahead = 0) {
  const auto fetch = [=](Index first, Index values) INLINED {
    for (Index i = 0; kFetches && i < values; i += 64 / sizeof(Value))
      __builtin_prefetch(both + ahead + first + i);
  };
#if defined(__AVX2__)
  if constexpr (sizeof(Value) == 4) {
    for (Index i = 0; i < pairs; i += 8) {
      fetch(2 * kStride * i, 16 * kStride);
      const Pairs found = load_pairs<kStride>(both + 2 * kStride * i);
      store(even + i, found.even);
      store(odd + i, found.odd);
    }
    return;
  }
#endif
  fetch(0, 2 * kStride * pairs);
  in_vectors(pairs, [=](Index i) INLINED {
    even[i] = Real(both[2 * i * kStride]);
    odd[i] = Real(both[(2 * i + 1) * kStride]);
  });
}

// Reads a T, which is a value or a vector of them, at any index.
template <class T, class Real>
struct Reading {
  const Real* from;

  INLINE T operator[](Index i) const { return load<T>(from + i); }
};

// Copies pairs of values, and on the way calls change(pair, even, odd), for one or for a vector.
template <class Real, class Change>
INLINE void change_pairs(const Real* from, Index pairs, Real* to, Change change) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (std::is_same_v<Real, float>) {
    for (Index i = 0; i < pairs; i += 8) {
      Pairs found = load_pairs<1>(from + 2 * i);
      change(i, found.even, found.odd);
      store_pairs(to + 2 * i, found);
    }
    return;
  }
#endif
  in_vectors(pairs, [=](Index i) INLINED {
    Real even = from[2 * i], odd = from[2 * i + 1];
    change(i, even, odd);
    to[2 * i] = even;
    to[2 * i + 1] = odd;
  });
}

template <class Real>
INLINE void interleave(const Real* even, const Real* odd, Index pairs, Real* both) {
  in_vectors(pairs, [=](Index i) INLINED {
    both[2 * i] = even[i];
    both[2 * i + 1] = odd[i];
  });
}

// A field with its axes arranged, and with dense rows. If its own are not, this is a copy.
class Rows {
 public:
  explicit Rows(const Field& field) : width_(field.width()), own_(field.arranged()), view_(own_) {
    if (own_.strides[kRowAxis] == width_) return;
    copy_ = Buffer(host_memory(), own_.size() * width_);
    view_ = own_.dense_at(copy_.data(), width_);
  }

  template <class Real>
  Real* values() const {
    return reinterpret_cast<Real*>(view_.data);
  }

  Axes shape() const { return {{view_.shape[0], view_.shape[1], view_.shape[2], view_.shape[3]}}; }

  Axes strides() const {
    Axes strides;
    for (int a = 0; a < kAxes; ++a) strides[a] = view_.strides[a] / width_;
    return strides;
  }

  void load() const {
    if (copy_.data()) ::ISA::copy(width_, {view_, own_});
  }

  void store() const {
    if (copy_.data()) ::ISA::copy(width_, {own_, view_});
  }

 private:
  int width_;
  View own_, view_;
  Buffer copy_;
};

// An array of restored values. Rows that are `padded` repeat their end points once.
template <class Value>
struct Lattice {
  Value* values;
  Axes shape, strides;
  bool padded;
  Value low = 0, high = 0;

  static Index room(const Axes& shape) { return volume(shape) / shape[3] * padded_pitch(shape[3]); }

  Lattice(Value* memory, const Axes& lattice_shape)
      : values(memory),
        shape(lattice_shape),
        strides(strides_of(shape, padded_pitch(shape[3]))),
        padded(true) {}

  Lattice(const Rows& rows, double least, double greatest)
      : values(rows.values<Value>()),
        shape(rows.shape()),
        strides(rows.strides()),
        padded(false),
        low(least),
        high(greatest) {}
};

// Writes rows, or the same part of each, to a plane of a lattice. It writes in place only where
// overshooting cannot spoil what is done: the next plane, or for a later part the next row.
template <class Value>
class RowWriter {
  using Real = RealOf<Value>;

 public:
  INLINE RowWriter(const Lattice<Value>& lattice, Index block, Index plane, Index row, Index point,
                   Index count, Real* spare)
      : next_(lattice.values + offset_of({{block, plane, row, point}}, lattice.strides)),
        room_((point ? lattice.shape[kRowAxis] : lattice.strides[1] - row * lattice.strides[2]) -
              point - count),
        pitch_(lattice.strides[2]),
        room_a_row_(point ? 0 : pitch_),
        count_(count),
        pad_start_(lattice.padded && point == 0),
        pad_end_(lattice.padded && point + count == lattice.shape[kRowAxis]),
        spare_(spare),
        padded_(lattice.padded),
        low_(lattice.low),
        high_(lattice.high) {}

  // Where the next row is to be put.
  INLINE Real* open() const { return in_place() ? reinterpret_cast<Real*>(next_) : spare_; }

  INLINE void close() {
    if (!in_place()) convert(spare_, count_, next_);
    if (pad_start_) next_[-1] = next_[0];
    if (pad_end_) next_[count_] = next_[count_ - 1];
    next_ += pitch_;
    room_ -= room_a_row_;
  }

  INLINE void copy(const Real* row) {
    copy_vectors(row, count_, open());
    close();
  }

 private:
  INLINE bool in_place() const { return padded_ && room_ >= kOvershoot; }

  __attribute__((noinline)) void convert(const Real* from, Index count, Value* to) const {
    const Real low = low_, high = high_;
    if (padded_)
      std::copy_n(from, count, to);
    else
      for (Index i = 0; i < count; ++i) to[i] = clamped(from[i], low, high);
  }

  Value* next_;
  Index room_;
  const Index pitch_, room_a_row_, count_;
  const bool pad_start_, pad_end_;
  Real* const spare_;
  const bool padded_;
  const Real low_, high_;
};

// Writes a band's fresh points, and the known points that go with them, to the next lattice.
// restore(row, first cell, parity, out) gives a row of fresh points.
// It uses two `spare` buffers.
template <class Real, class Value, class Restore>
INLINE void merge(const Pass& pass, const Band& band, const Lattice<Real>& known,
                  const Lattice<Value>& merged, BandBuffer<Real>* spare, Restore restore) {
  const int axis = pass.axis;
  const Real* before = known.values + offset_of(band.at, known.strides);
  const Index pitch = known.strides[2], points = band.points;
  const Index end = band.at[axis] + (axis == kRowAxis ? points : axis == 2 ? band.rows : 1);
  const bool known_follows = end == pass.fresh[axis] && end < pass.known[axis];
  const auto writer = [&](Index step, Index count) INLINED {
    const auto at = [&](int a) INLINED { return a == axis ? 2 * band.at[a] + step : band.at[a]; };
    return RowWriter<Value>(merged, at(0), at(1), at(2), at(3), count, spare[1].at);
  };
  RowWriter<Value> rows = writer(axis < 2, axis == kRowAxis ? 2 * points + known_follows : points);
  band.for_each_row([&](Index row, Index cell, int parity) INLINED {
    if (axis == 2) rows.copy(before + row * pitch);
    Real* fresh = axis == kRowAxis ? spare[0].at : rows.open();
    restore(row, cell, parity, fresh);
    if (axis == kRowAxis)
      interleave(before + row * pitch, fresh, points + known_follows, rows.open());
    rows.close();
  });
  if (axis == 2 && known_follows) rows.copy(before + band.rows * pitch);
  for (Index next = 0; axis < 2 && next <= known_follows; ++next) {
    RowWriter<Value> copies = writer(2 * next, points);
    for (Index row = 0; row < band.rows; ++row)
      copies.copy(before + next * known.strides[axis] + row * pitch);
  }
}

// White points look for black codes before and after the run too.
template <class Real>
void clear_margins(const Pass& pass, Real* black) {
  std::fill_n(black - pass.margin(), pass.margin(), 0);
  std::fill_n(black + pass.cells, pass.margin(), 0);
}

// The lattices and the activities that a pass leaves for the next. Each kind alternates between
// two arrays, so that the coarse passes cost no memory of their own.
template <class Real>
class Pyramid {
 public:
  Pyramid(const Schedule& schedule, Real origin, Workspace& workspace)
      : schedule_(schedule), spare_(workspace.take<BandBuffer<Real>>(kTaps)) {
    Index points[2] = {}, cells[2] = {};
    for (int p = 0; p < schedule.pass_count; ++p) {
      points[place(p)] = std::max(points[place(p)], Lattice<Real>::room(schedule.passes[p].known));
      cells[place(p)] = std::max(cells[place(p)], schedule.passes[p].cells);
      widest_margin_ = std::max(widest_margin_, schedule.passes[p].margin());
    }
    for (int k = 0; k < 2; ++k) {
      lattices_[k] = workspace.take<Real>(points[k]);
      activities_[k] = workspace.take<float>(cells[k]);
    }
    most_cells_ = std::max(cells[0], cells[1]);
    std::fill_n(lattices_[place(0)] - 1, 3, origin);
  }

  Index most_cells() const { return most_cells_; }
  Index widest_margin() const { return widest_margin_; }
  Lattice<Real> known(int p) const { return {lattices_[place(p)], schedule_.passes[p].known}; }
  float* activities(int p) const { return activities_[place(p)]; }
  BandBuffer<Real>* spare() const { return spare_; }

  // Gives each cell of a band what it inherits.
  void inherit(int p, const Band& band, float* out) const {
    if (p == 0) {
      *out = kFirstInherited;
      return;
    }
    const Parents parents(schedule_.passes[p - 1], schedule_.passes[p], band.at);
    const Index first = band.at[kRowAxis] / 2, cells = band.row_cells();
    const Index last = parents.cell(first + cells - 1) - parents.cell(first),
                first_row = band.at[2];
    const float* before = activities(p - 1) + parents.cell(first);
    band.for_each_row([&](Index row, Index cell, int) INLINED {
      const float* one = before + parents.row(0, first_row + row);
      const float* other = before + parents.row(1, first_row + row);
      float* to = out + cell;
      if (parents.are_halved()) {
        in_vectors((cells + 1) / 2,
                   [=](Index k) INLINED { to[2 * k] = to[2 * k + 1] = one[k] + other[k]; });
        to[cells - 1] = one[last] + other[last];
      } else {
        in_vectors(cells, [=](Index k) INLINED { to[k] = one[k] + other[k]; });
      }
    });
  }

 private:
  int place(int p) const { return (schedule_.pass_count - p) & 1; }

  const Schedule& schedule_;
  BandBuffer<Real>* spare_;
  Real* lattices_[2];
  float* activities_[2];
  Index most_cells_, widest_margin_ = 0;
};

// Calls body with a value of the type that stands for a field's.
template <class Body>
auto with_value(const Field& field, Body body) {
  if (field.is_whole) return field.is_wide ? body(i64{}) : body(i32{});
  return field.is_wide ? body(double{}) : body(float{});
}

}  // namespace spline::ISA
