// What each stage does to one plane, for the CPU and the GPU alike.
//
// A plane is taken in strips of 256 columns. Each column of a strip has its own sums, which are
// added in one fixed order at the end. So a thread of the host gets the very bits that a GPU's
// block does, where each thread has one column.
#pragma once

#include "common/crew.hpp"
#include "planes/tasks.hpp"

// The CPU builds this once for each instruction set, and those copies must stay apart.
namespace planes {
namespace {

SHARED double infinity() { return bit_cast<double>(u64{0x7FF} << 52); }

constexpr int kStrip = 256;
#ifdef DEVICE
// A thread asks for several rows before it uses the first, since each takes long to arrive.
constexpr int kOwn = 1, kRowsAtOnce = 8, kRowAlignment = 8;
static_assert(kStrip == kThreads);
DEVICE int first_own() { return threadIdx.x; }
#else
constexpr int kOwn = kStrip, kRowsAtOnce = 1, kRowAlignment = 64;
INLINE int first_own() { return 0; }
#endif

// A thread's columns of one row, and the one after them.
struct alignas(kRowAlignment) Row {
  double of[kOwn + 1];

  SHARED operator double*() { return of; }
};

// A running figure for each of a thread's columns.
struct Columns {
  // The spare ones keep the arrays of a sweep in different sets of a cache.
  alignas(kRowAlignment) double of[kOwn + kOwn / 10];

  SHARED Columns(double start = 0) {
    for (double& one : of) one = start;
  }

  SHARED double& operator[](int i) { return of[i]; }

  // These two use the figures up.
  SHARED double sum() {
    return fold([](double one, double other) INLINED { return one + other; });
  }
  SHARED double greatest() {
    return fold([](double one, double other) INLINED { return greater(one, other); });
  }

  template <class Test>
  SHARED i64 count(Test test) const {
    return crew::sum(kStrip, [&](int i) INLINED { return test(of[kOwn > 1 ? i : 0]); });
  }

 private:
  template <class Join>
  SHARED double fold(Join join) {
#ifdef DEVICE
    double* const all = room();
    crew::share(kStrip, [&](int i) { all[i] = of[0]; });
#else
    double* const all = of;
#endif
    ROLLED
    for (int half = kStrip / 2; half > 0; half /= 2)
      crew::share(half, [&](int i) INLINED { all[i] = join(all[i], all[i + half]); });
    const double result = all[0];
    crew::wait();
    return result;
  }

#ifdef DEVICE
  DEVICE static double* room() {
    __shared__ double all[kStrip];
    return all;
  }
#endif
};

// Goes between values of one type and float64.
template <class T>
struct Values {
  using Stored = T;

  // Missing ones become NaN.
  SHARED static void read(const u8* first, i64 stride, int count, const Missing* missing,
                          double* __restrict out) {
    const auto read_with = [&](auto step) INLINED {
      const auto number = [&](int i) INLINED { return number_of(load<T>(first + i * step)); };
      if (!missing) {
        for (int i = 0; i < count; ++i) out[i] = double(number(i));
        return;
      }
      const NumberOf<T> least = number_of(from_bits<T>(missing->least));
      const NumberOf<T> greatest = number_of(from_bits<T>(missing->greatest));
      for (int i = 0; i < count; ++i)
        out[i] = (number(i) >= least) & (number(i) <= greatest) ? double(number(i))
                                                                : not_a_number<double>();
      for (int m = 0; m < missing->marker_count; ++m) {
        const NumberOf<T> marker = missing->marker<T>(m);
        for (int i = 0; i < count; ++i)
          out[i] = number(i) == marker ? not_a_number<double>() : out[i];
      }
    };
    kOwn > 1 && stride == sizeof(T) ? read_with(int{sizeof(T)}) : read_with(stride);
  }

  // The numbers are NaN, or lie within the type's range and for integers within 2^51.
  SHARED static void write(const double* __restrict numbers, int count, u8* first, i64 stride) {
    const auto value = [&](int i) INLINED {
      const double number = numbers[i];
      if constexpr (Traits<T>::kFloat) {
        const T rounded = rounded_to<T>(NumberOf<T>(number));
        return sizeof(T) > 2 || number == number ? rounded : from_bits<T>(~u64{0});
      } else {
        return T(bits_of(number + kRounder) - bits_of(kRounder));
      }
    };
    if (kOwn > 1 && stride == sizeof(T)) {
      for (int i = 0; i < count; ++i) store(first + i * sizeof(T), value(i));
    } else {
      for (int i = 0; i < count; ++i) store(first + i * stride, value(i));
    }
  }
};

// A thread's part of a row.
struct Piece {
  i64 row, column;
  int count;
  int turn;  // Among the rows that were fetched together.
};

// Gives a plane's pieces as float64. With `kOneMore`, also the value after each, or NaN.
template <class Access, bool kOneMore = false>
class Reader {
 public:
  SHARED Reader(const Plane& plane, Access access, const Missing* missing)
      : plane_(plane), access_(access), missing_(missing) {}

#ifdef DEVICE
  DEVICE void fetch(i64 top, i64 column) {
    const i64 next = column + 1 < plane_.columns ? plane_.column_stride : 0;
    UNROLLED
    for (int turn = 0; turn < kRowsAtOnce; ++turn) {
      const u8* const place = plane_.at(lesser(top + turn, plane_.rows - 1), column);
      held_[turn][0] = load<Stored>(place);
      if (kOneMore) held_[turn][kOneMore] = load<Stored>(place + next);
    }
  }

  DEVICE void read(const Piece& piece, double* out) const {
    const u8* const held = reinterpret_cast<const u8*>(held_[piece.turn]);
    access_.read(held, sizeof(Stored), 1 + kOneMore, missing_, out);
    if (piece.column + 1 == plane_.columns) out[1] = not_a_number<double>();
  }
#else
  void fetch(i64, i64) {}

  INLINE void read(const Piece& piece, double* out) const {
    out[piece.count] = not_a_number<double>();
    const bool has_more = kOneMore && piece.column + piece.count < plane_.columns;
    access_.read(plane_.at(piece.row, piece.column), plane_.column_stride, piece.count + has_more,
                 missing_, out);
  }
#endif

 private:
  const Plane plane_;
  const Access access_;
  const Missing* const missing_;
#ifdef DEVICE
  using Stored = typename Access::Stored;
  Stored held_[kRowsAtOnce][1 + kOneMore];
#endif
};

// `Access` has the two functions of Values, for the tile's type.
template <class Access>
class Sweep {
 public:
  SHARED Sweep(const Task& task, i64 number, Access access)
      : task_(task),
        access_(access),
        plane_(task.axes.plane(task.tile, number)),
        other_(task.axes.plane(task.other.data ? task.other : task.tile, number)),
        scale_(task.scales ? task.scales[number] : Scaling{0, 0, 0x7FF00000}) {}

  SHARED Sums run(Stage stage) const {
    if (stage == Stage::kSurvey) return survey();
    if (stage == Stage::kCheck) return check();
    if (stage == Stage::kEvidence) return gather_evidence();
    if (stage == Stage::kScale) task_.is_wide ? scale<double>() : scale<float>();
    if (stage == Stage::kUnscale) task_.is_wide ? unscale<double>() : unscale<float>();
    return {};
  }

 private:
  // Calls body(piece), down each strip in turn.
  template <class Body, class... Readers>
  SHARED void for_each_piece(Body body, Readers&... readers) const {
    ROLLED
    for (i64 column = first_own(); column < plane_.columns; column += kStrip) {
      const int count = kOwn > 1 ? lesser<i64>(plane_.columns - column, kOwn) : 1;
      ROLLED
      for (i64 top = 0; top < plane_.rows; top += kRowsAtOnce) {
        (readers.fetch(top, column), ...);
        UNROLLED
        for (int turn = 0; turn < kRowsAtOnce; ++turn)
          if (top + turn < plane_.rows) body(Piece{top + turn, column, count, turn});
      }
    }
  }

  // These two, and greater(), pass over a NaN.
  SHARED static double square_of(double term) { return greater(term * term, 0.0); }
  SHARED static double or_zero(double term) { return term == term ? term : 0; }

  // The figures that a survey and the evidence share.
  struct Levels {
    Columns counts, lows{-infinity()}, highs{-infinity()}, sums, magnitudes;

    SHARED void add(const double* values, int count, double from, double origin_size) {
      INDEPENDENT
      for (int i = 0; i < count; ++i) {
        const double value = values[i];
        counts[i] += value == value ? 1.0 : 0.0;
        lows[i] = greater(-value, lows[i]);
        highs[i] = greater(value, highs[i]);
        sums[i] += or_zero(value - from);
        magnitudes[i] += greater(least_magnitude(value, origin_size), 0.0);
      }
    }

    SHARED Sums total() {
      Sums all{};
      all.count = counts.sum(), all.sum = sums.sum(), all.magnitudes = magnitudes.sum();
      all.low = -lows.greatest(), all.high = highs.greatest();
      return all;
    }
  };

  // The differences between neighbours along one axis. Each column also keeps one that is not 0, by
  // lot: its key has a ticket in its upper half, and the highest wins.
  struct Slopes {
    Columns counts, squares, keys;

    SHARED void add(const double* from, const double* to, const Piece& piece, bool draws) {
      INDEPENDENT
      for (int i = 0; i < piece.count; ++i) {
        const double slope = to[i] - from[i];
        counts[i] += slope == slope ? 1.0 : 0.0;
        squares[i] += square_of(slope);
      }
      if (!draws) return;
      const u32 ticket = u32(piece.row) * 0x9E3779B9u + u32(piece.column / kStrip) * 0x7F4A7C15u;
      const u32 first = first_own();
      INDEPENDENT
      for (int i = 0; i < piece.count; ++i) {
        const double slope = absolute(to[i] - from[i]);
        const u32 mixed = ticket + (first + i) * 0x6C8E9CF5u;
        const u64 own = u64{(mixed ^ mixed >> 15) * 0x85EBCA77u >> 2} << 32;
        keys[i] = greater(keys[i], slope > 0 ? bit_cast<double>(own | bits_of(slope) >> 32) : 0);
      }
    }

    // Infinite if there are none.
    SHARED double root_mean_square() {
      const double count = counts.sum(), total = squares.sum();
      return count > 0 ? square_root(total / count) : infinity();
    }

    // The lesser of `most` and the median. The sample's luck must not make that larger than it is,
    // so its rank is three standard deviations under the middle.
    SHARED double median_up_to(double most) const {
      const auto under = [&](u32 size) INLINED {
        return keys.count([=](double key)
                              INLINED { return (key > 0) & (u32(bits_of(key)) < size); });
      };
      const i64 drawn = under(~0u);
      const i64 rank = greater<i64>(drawn / 2 - i64(1.5 * square_root(drawn)), 0);
      if (under(Scaling::upper_half(most)) <= rank) return most;
      u32 found = 0;
      ROLLED
      for (u32 bit = 1 << 30; bit >= 1 << 14; bit /= 2)
        if (under(found | bit) <= rank) found |= bit;
      return Scaling::number_in(found);
    }
  };

  // Swaps two rows' roles, or on a GPU their values, which lie in registers.
  struct Rows {
    Row both[2];
    int turn = 0;

    SHARED double* own() { return both[turn]; }
    SHARED double* above() { return both[1 - turn]; }
    SHARED void move_down() {
      kOwn > 1 ? void(turn = 1 - turn) : void(both[1].of[0] = both[0].of[0]);
    }
  };

  SHARED Sums survey() const {
    constexpr double kMediansInDetail = 8;
    Levels levels;
    Slopes along, across;
    Rows values;
    Reader<Access, true> reader(plane_, access_, &task_.missing);
    const auto add = [&](const Piece& piece) INLINED {
      reader.read(piece, values.own());
      levels.add(values.own(), piece.count, task_.low, task_.origin_size);
      const bool draws = plane_.rows < 32 || u32(piece.row) % 5 == 1;
      along.add(values.own(), values.own() + 1, piece, draws);
      if (piece.row > 0) across.add(values.above(), values.own(), piece, draws);
      values.move_down();
    };
    for_each_piece(add, reader);
    Sums all = levels.total();
    const double of_along = along.root_mean_square(), of_across = across.root_mean_square();
    const double least = lesser(of_along, of_across) / kMediansInDetail;
    if (!(least < infinity())) return all;
    all.detail = kMediansInDetail *
                 (of_along <= of_across ? along.median_up_to(least) : across.median_up_to(least));
    return all;
  }

  template <class Work>
  SHARED void scale() const {
    const double origin = or_zero(scale_.origin),
                 per_step = scale_.step_bits ? 1 / scale_.step() : 0;
    Row values;
    Reader<Access> reader(plane_, access_, &task_.missing);
    const auto write = [&](const Piece& piece) INLINED {
      reader.read(piece, values);
      for (int i = 0; i < piece.count; ++i)
        values[i] = per_step != 0 ? (values[i] - origin) * per_step : values[i] - values[i];
      Values<Work>::write(values, piece.count, other_.at(piece.row, piece.column),
                          other_.column_stride);
    };
    for_each_piece(write, reader);
  }

  template <class Work>
  SHARED void unscale() const {
    const double origin = scale_.origin, step = scale_.step(), low = task_.low, high = task_.high;
    Row values;
    Reader<Values<Work>> reader(other_, {}, nullptr);
    const auto write = [&](const Piece& piece) INLINED {
      reader.read(piece, values);
      for (int i = 0; i < piece.count; ++i)
        values[i] = origin == origin ? clamped(origin + values[i] * step, low, high)
                                     : not_a_number<double>();
      access_.write(values, piece.count, plane_.at(piece.row, piece.column), plane_.column_stride);
    };
    for_each_piece(write, reader);
  }

  struct Errors {
    Columns sums, violations;

    // The decoded values become the errors.
    SHARED void add(const double* values, double* decoded, int count, double bound) {
      INDEPENDENT
      for (int i = 0; i < count; ++i) {
        const double error = decoded[i] -= values[i];
        sums[i] += or_zero(error);
        violations[i] += absolute(error) > bound ? 1.0 : 0.0;
      }
    }

    SHARED Sums added_to(Sums all) {
      all.errors = sums.sum(), all.violations = violations.sum();
      return all;
    }
  };

  SHARED Sums check() const {
    Errors errors;
    Row values, decoded;
    Reader<Access> of_values(plane_, access_, &task_.missing), of_decoded(other_, access_, nullptr);
    const auto add = [&](const Piece& piece) INLINED {
      of_values.read(piece, values);
      of_decoded.read(piece, decoded);
      errors.add(values, decoded, piece.count, scale_.bound());
    };
    for_each_piece(add, of_values, of_decoded);
    return errors.added_to({});
  }

  SHARED static void add_squares(Columns& squares, int count, const double* from,
                                 const double* to) {
    INDEPENDENT
    for (int i = 0; i < count; ++i) squares[i] += square_of(to[i] - from[i]);
  }

  SHARED Sums gather_evidence() const {
    Levels levels;
    Errors totals;
    Columns squares, error_squares, slopes[2], slope_errors[2];
    Rows values, errors;
    const double from = task_.low;
    Reader<Access, true> of_values(plane_, access_, &task_.missing),
        of_decoded(other_, access_, nullptr);
    const auto add = [&](const Piece& piece) INLINED {
      const int count = piece.count;
      double *const own = values.own(), *const wrong = errors.own();
      of_values.read(piece, own);
      of_decoded.read(piece, wrong);
      wrong[count] -= own[count];
      levels.add(own, count, from, 0);
      totals.add(own, wrong, count, scale_.bound());
      INDEPENDENT
      for (int i = 0; i < count; ++i) {
        squares[i] += square_of(own[i] - from);
        error_squares[i] += square_of(wrong[i]);
      }
      add_squares(slopes[0], count, own, own + 1);
      add_squares(slope_errors[0], count, wrong, wrong + 1);
      add_squares(slopes[1], piece.row > 0 ? count : 0, values.above(), own);
      add_squares(slope_errors[1], piece.row > 0 ? count : 0, errors.above(), wrong);
      values.move_down(), errors.move_down();
    };
    for_each_piece(add, of_values, of_decoded);
    Sums all = totals.added_to(levels.total());
    all.squares = squares.sum(), all.error_squares = error_squares.sum();
    UNROLLED
    for (int axis = 0; axis < 2; ++axis)
      all.slopes[axis] = slopes[axis].sum(), all.slope_errors[axis] = slope_errors[axis].sum();
    return all;
  }

  const Task& task_;
  const Access access_;
  const Plane plane_, other_;
  const Scaling scale_;
};

}  // namespace
}  // namespace planes
