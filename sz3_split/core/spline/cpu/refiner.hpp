// The CPU's way through a pass, which the encoder and the decoders of both versions share: it
// interpolates a sheet of rows, lets its caller turn that into values, and puts those in their
// place.
#pragma once

#include "spline/bricks.hpp"
#include "spline/cpu/lattices.hpp"

namespace spline::ISA {

template <class Real>
struct alignas(64) RowBuffer {
  Real at[kLongestBrickRow + 2 * kOvershoot];
};

// Rows that follow each other in one plane of a brick. They fit in a RowBuffer.
struct Sheet {
  static constexpr int kMostRows = 16;

  Axes at;
  int rows, points;

  // Of its rows in a buffer.
  INLINE int pitch() const { return round_up(points, kOvershoot); }
};

// Calls body(a sheet, its plane in the brick, its first row there) for all of a brick.
template <class Body>
INLINE void for_each_sheet(const PassShape& pass, const Brick& brick, Body body) {
  for (int plane = 0; plane < brick.planes; ++plane)
    for (int row = 0; row < brick.rows; row += Sheet::kMostRows)
      body(Sheet{pass.point_at(brick.plane + plane, brick.row + row, brick.point),
                 std::min(Sheet::kMostRows, brick.rows - row), brick.points},
           plane, row);
}

// The known points around a sheet's first row, and around as many after it as are alike. The
// lattice's rows must be extended.
template <class Real>
class Stencil {
  using V = Vector<Real>;

 public:
  // Rows past the ends of the lattice are made in kTaps `spare` buffers.
  INLINE Stencil(const PassShape& pass, const Lattice<Real>& known, const Sheet& sheet,
                 bool is_wide, RowBuffer<Real>* spare) {
    const Axes& at = sheet.at;
    const int axis = pass.axis;
    const Index place = at.pick(axis), last = pass.known[axis] - 1, stride = known.strides[axis];
    const bool is_near_end = axis != kRowAxis && (place < 2 || place + 3 > last);
    const Index alike = axis == 2                      ? (is_near_end ? 1 : last - 2 - place)
                        : axis != kRowAxis && !is_wide ? sheet.rows
                        : at[2] > 0                    ? pass.known[2] - 1 - at[2]
                                                       : 1;
    rows = int(clamped<Index>(alike, 1, sheet.rows));
    const Real* const own = known.at(at);
    row_stride_ = known.strides[2];
    UNROLLED
    for (int t = 0; t < kTaps; ++t) {
      const Index wanted = place + t - 2,
                  found = is_near_end ? clamped<Index>(wanted, 0, last) : wanted;
      taps_[t] = real_taps_[t] = own + (found - place) * stride;
      moves_[t] = row_stride_;
      if (found == wanted || pass.edge_order == 0) continue;
      make_rows(taps_[t], row_stride_, wanted < found ? stride : -stride, std::abs(wanted - found),
                pass.edge_order, rows, sheet.pitch(), spare[t].at);
      taps_[t] = spare[t].at;
      moves_[t] = sheet.pitch();
    }
    UNROLLED
    for (int which = 0; which < 2; ++which) {
      const int cross = cross_axis(axis, which);
      const bool is_padded = cross == kRowAxis;
      sides_[which][0] = is_padded || at.pick(cross) > 0 ? -known.strides[cross] : 0;
      sides_[which][1] =
          is_padded || at.pick(cross) + 1 < pass.known[cross] ? known.strides[cross] : 0;
    }
    // These count along the row, from the first point here.
    const auto limit = [=](Index end) INLINED {
      return Real(axis == kRowAxis ? std::min<Index>(end - place, kLongestBrickRow)
                  : place < end    ? kLongestBrickRow
                                   : 0);
    };
    inner_end_ = limit(last);
    outer_start_ = limit(1);
    outer_end_ = limit(last - 1);
  }

  int rows;

  INLINE void move_on() {
    UNROLLED
    for (int t = 0; t < kTaps; ++t) taps_[t] += moves_[t], real_taps_[t] += row_stride_;
  }

  // `places` are those of the vector's lanes, from `i` on.
  template <int kCount>
  INLINE Terms<V, kCount> terms(int i, V places) const {
    V taps[kTaps];
    UNROLLED
    for (int t = 0; t < kTaps; ++t) taps[t] = load_vector(taps_[t] + i);
    Terms<V, kCount> terms;
    terms.take_line(taps);
    terms.take_bends(
        taps,
        [&](int cross, int side, int t)
            INLINED { return load_vector(real_taps_[t] + sides_[cross][side] + i); },
        places < inner_end_, (places >= outer_start_) & (places < outer_end_));
    return terms;
  }

 private:
  __attribute__((noinline)) static void make_rows(const Real* end, Index row_stride, Index inward,
                                                  int distance, int order, int rows, int pitch,
                                                  Real* to) {
    for (int row = 0; row < rows; ++row, end += row_stride, to += pitch)
      for (int i = 0; i < pitch; i += kLanesOf<Real>)
        store(to + i, extrapolate<Real>(load_vector(end + i), load_vector(end + inward + i),
                                        load_vector(end + order * inward + i), distance, order));
  }

  // A row that was made has no rows beside it. Bends do not count there, so the end's will do.
  const Real *taps_[kTaps], *real_taps_[kTaps];
  Index moves_[kTaps], row_stride_, sides_[2][2];
  Real inner_end_, outer_start_, outer_end_;
};

template <class Real>
class Refiner {
 public:
  static constexpr int kBuffers = kTaps + 3;

  // With `is_last`, `next` is the tile, or has null values if nothing is to be written.
  Refiner(const PassShape& pass, const Lattice<Real>& known, const Lattice<Real>& next,
          bool is_last, RowBuffer<Real>* buffers)
      : pass_(pass), known_(known), next_(next), is_last_(is_last), buffers_(buffers) {
    with_weights<Real>(pass, [&](auto weights) {
      std::copy(std::begin(weights.of), std::end(weights.of), weights_);
      interpolate_ = &Refiner::interpolate_with<decltype(weights)>;
    });
  }

  bool wants_values() const { return next_.values; }

  // The result lasts until the next call.
  INLINE const Real* interpolate(const Sheet& sheet) const {
    (this->*interpolate_)(sheet);
    return buffers_[kTaps].at;
  }

  struct Room {
    Real* values;
    Index pitch;
  };

  // Where the sheet's values are to be put, before calling keep(). Its rows may be overshot.
  INLINE Room room(const Sheet& sheet) const {
    if (is_last_ || pass_.axis == kRowAxis) return {buffers_[kTaps + 1].at, sheet.pitch()};
    return {next_.at(in_next(sheet.at, 1)), next_row_stride()};
  }

  INLINE void keep(const Sheet& sheet) const {
    if (!wants_values()) return;
    if (pass_.axis == kRowAxis) return keep_in_turns(sheet);
    if (is_last_) keep_between(sheet);
  }

 private:
  template <class Weights>
  void interpolate_with(const Sheet& whole) const {
    constexpr int kCount = Weights::kCount;
    Weights weights;
    std::copy_n(weights_, kCount, weights.of);
    Real* out = buffers_[kTaps].at;
    const int points = whole.points, pitch = whole.pitch();
    for (Sheet sheet = whole; sheet.rows > 0;) {
      Stencil<Real> stencil(pass_, known_, sheet, kCount == kWideWeights, buffers_);
      for (int row = 0; row < stencil.rows; ++row, stencil.move_on(), out += pitch) {
        Vector<Real> places = lane_numbers<Real>();
        for (int i = 0; i < points; i += kLanesOf<Real>, places += kLanesOf<Real>)
          store(out + i, weights.interpolate(stencil.template terms<kCount>(i, places)));
      }
      sheet.at[2] += stencil.rows;
      sheet.rows -= stencil.rows;
    }
  }

  // From one fresh row to the next.
  INLINE Index next_row_stride() const { return next_.strides[2] << (pass_.axis == 2); }

  // The place of a fresh point (1), or of the known one before it (0).
  INLINE Axes in_next(const Axes& at, int which) const {
    Axes place;
    UNROLLED
    for (int a = 0; a < kAxes; ++a) place[a] = a == pass_.axis ? 2 * at[a] + which : at[a];
    return place;
  }

  // Whether the fresh points up to this one are all, and a known one follows them.
  INLINE bool ends_with_known(Index end) const {
    return end == pass_.fresh[pass_.axis] && end < pass_.known[pass_.axis];
  }

  void keep_between(const Sheet& sheet) const {
    const int axis = pass_.axis, points = sheet.points, pitch = sheet.pitch();
    const Index known_stride = known_.strides[2], stride = next_row_stride(),
                between = next_.strides[axis];
    const Real *known = known_.at(sheet.at), *fresh = room(sheet).values;
    Real* to = next_.at(in_next(sheet.at, 0));
    for (int row = 0; row < sheet.rows;
         ++row, known += known_stride, fresh += pitch, to += stride) {
      copy_exactly(known, points, to);
      copy_exactly(fresh, points, to + between);
      if (ends_with_known(sheet.at.pick(axis) + (axis == 2 ? row : 0) + 1))
        copy_exactly(known + known_.strides[axis], points, to + 2 * between);
    }
  }

  void keep_in_turns(const Sheet& sheet) const {
    constexpr int kEach = kLanesOf<Real>;
    const int points = sheet.points, pitch = sheet.pitch();
    const bool has_last = ends_with_known(sheet.at[kRowAxis] + points),
               is_short = is_last_ && points < kEach;
    // The tile's rows must not be overshot.
    const int last = is_last_ ? points - kEach : (points - 1) / kEach * kEach;
    const Index known_stride = known_.strides[2], stride = next_row_stride();
    const Real *known = known_.at(sheet.at), *fresh = room(sheet).values;
    Real* to = next_.at(in_next(sheet.at, 0));
    for (int rows = sheet.rows; rows > 0;
         --rows, known += known_stride, fresh += pitch, to += stride) {
      const auto put = [=](int i) INLINED {
        store_in_turns(to + 2 * i, load_vector(known + i), load_vector(fresh + i));
      };
      if (is_short) {
        for (int i = 0; i < points; ++i) to[2 * i] = known[i], to[2 * i + 1] = fresh[i];
      } else {
        for (int i = 0; i < last; i += kEach) put(i);
        put(last);
      }
      if (has_last) to[2 * points] = known[points];
    }
  }

  const PassShape pass_;
  const Lattice<Real> known_, next_;
  const bool is_last_;
  RowBuffer<Real>* const buffers_;
  Real weights_[kWideWeights];
  void (Refiner::*interpolate_)(const Sheet&) const;
};

// The residuals of a brick's latest two sheets. Before each lies the row above its first.
template <class Real>
class Residuals {
 public:
  explicit Residuals(Workspace& workspace) : zeros_(workspace.take<Real>(3 * kEach)) {
    std::fill_n(zeros_, kEach, 0);
  }

  // As long as any sheet.
  const Real* zeros() const { return zeros_; }

  // For a row.
  struct Around {
    const Real *above, *behind, *both;
    Real* own;

    INLINE void move_on(int pitch) { above += pitch, behind += pitch, both += pitch, own += pitch; }
  };

  // For a sheet's first row. Only a brick of one plane has several sheets in it.
  INLINE Around start(const Sheet& sheet, int plane, int row) const {
    const int pitch = sheet.pitch(), parity = (plane + row / Sheet::kMostRows) % 2;
    Real *const own = zeros_ + (1 + parity) * kEach, *const before = zeros_ + (2 - parity) * kEach;
    const Real* const above = row > 0 ? before + Sheet::kMostRows * pitch : zeros_;
    for (int i = 0; i < pitch; i += kLanesOf<Real>) store(own + i, load_vector(above + i));
    const Real* const both = plane > 0 ? before : zeros_;
    return {own, both + pitch, both, own + pitch};
  }

 private:
  static constexpr int kEach = 2 * kLongestBrickRow + 2 * kOvershoot;

  Real* const zeros_;
};

}  // namespace spline::ISA
