// The difference form on the CPU. It goes through a brick row by row, with all that it needs of the
// earlier rows in the first cache.
#include <algorithm>

#include "spline/cpu/groups.hpp"
#include "spline/cpu/spline.hpp"
#include "spline/differences/sample.hpp"

namespace spline::ISA {
namespace {

using namespace differences;

constexpr int kLongestRow = kLines * kLine;

// One row of a brick. Its loops run on to the end of its last group.
struct Row {
  i64 plane, row, column;
  int count, padded;
  // These have all bits set if there is a row above or a plane behind to take differences with.
  u32 has_above, has_behind;
  int place;  // In the brick's plane.
};

template <class Body>
INLINE void for_each_row(const Task& task, Body body) {
  for (i64 number = 0, count = task.bricks.count(); number < count; ++number) {
    const Brick brick = task.bricks.at(number);
    const int padded = brick.groups_a_row() * kGroup;
    for (int z = 0; z < brick.planes; ++z)
      for (int y = 0; y < brick.rows; ++y)
        body(Row{brick.plane + z, brick.row + y, brick.column, brick.columns, padded,
                 -u32{y > 0 && task.axes & kAcrossRows}, -u32{z > 0 && task.axes & kAcrossPlanes},
                 y * padded});
  }
}

// Lets a loop see a row of any view as dense, whole groups.
template <class Real>
class Rows {
 public:
  explicit Rows(const View& view) : view_(view), pitch_(view.strides[kRowAxis] / sizeof(Real)) {}

  // Where to put the row's values before calling write().
  INLINE Real* room(const Row& row) { return in_place(row) ? address_of(row) : buffer_; }

  INLINE const Real* read(const Row& row, Real padding) {
    const Real* const values = address_of(row);
    if (in_place(row)) return values;
    std::fill_n(buffer_ + row.padded - kGroup, kGroup, padding);
    if (pitch_ == 1) {
      copy_exactly(values, row.count, buffer_);
    } else {
      for (int i = 0; i < row.count; ++i) buffer_[i] = values[i * pitch_];
    }
    return buffer_;
  }

  INLINE void write(const Row& row) {
    if (in_place(row)) return;
    Real* const values = address_of(row);
    if (pitch_ == 1) return copy_exactly(buffer_, row.count, values);
    for (int i = 0; i < row.count; ++i) values[i * pitch_] = buffer_[i];
  }

 private:
  INLINE bool in_place(const Row& row) const { return pitch_ == 1 && row.count == row.padded; }

  INLINE Real* address_of(const Row& row) const {
    return address_in<Real>(view_, row.plane, row.row, row.column);
  }

  const View view_;
  const i64 pitch_;
  alignas(64) Real buffer_[kLongestRow];
};

// What the rows of a brick share. Words of 16 bits, where they suffice, halve the work.
template <class Real, class Word>
class Worker {
 protected:
  explicit Worker(const Task& task)
      : task_(task), grid_(task.grid<Real>()), rows_(task.field.values) {}

  INLINE static Real value(const Grid<Real>& grid, Word index) {
    return grid.value(SignedOf<Word>(index));
  }

  const Task& task_;
  const Grid<Real> grid_;
  Rows<Real> rows_;
  // The indices of the plane behind, and those of the row above less their own plane behind.
  alignas(64) Word behind_[kLongestRow], above_[kLongestRow];
  alignas(64) Word differences_[kLongestRow];
};

template <class Real, class Word>
class Splitter : Worker<Real, Word> {
  using Base = Worker<Real, Word>;
  using Base::task_, Base::grid_, Base::behind_, Base::differences_;

 public:
  explicit Splitter(const Task& task) : Base(task), restored_(task.restored) {}

  // Returns the sum of the errors.
  i64 split(GroupWriter& writer) {
    const Word along_row = -Word{(task_.axes & kAlongRow) != 0};
    Word* const across = across_ + 2 * kGroup;
    across[-1] = 0;
    i64 errors = 0;
    for_each_row(task_, [&](const Row& row) INLINED {
      const Real* const values = this->rows_.read(row, grid_.origin);
      task_.has_holes ? take_across<true>(row, values, across)
                      : take_across<false>(row, values, across);
      if (task_.error_unit != 0) errors += errors_of(row, values);
      if (task_.restored.data) restore(row);
      for (int x = 0; x < row.padded; x += kGroup)
        store(differences_ + x,
              load<Group<Word>>(across + x) - (load<Group<Word>>(across + x - 1) & along_row));
      if (row.count < row.padded) {
        Word* const last = differences_ + row.padded - kGroup;
        const Group<Word> lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        store(last, load<Group<Word>>(last) & Group<Word>(lanes < Word(row.count % kGroup)));
      }
      writer.put(differences_, row.padded / kGroup);
    });
    return errors;
  }

 private:
  // A hole repeats the point behind it, or else the one above.
  template <bool kHasHoles>
  INLINE void take_across(const Row& row, const Real* __restrict values, Word* __restrict across) {
    const Grid<Real> grid = grid_;
    const Word has_above = row.has_above, has_behind = row.has_behind;
    Word* __restrict const behind = behind_ + row.place;
    Word* __restrict const above = this->above_;
    INDEPENDENT
    for (int i = 0; i < (row.padded & -kGroup); ++i) {
      const Word from_behind = behind[i] & has_behind, from_above = above[i] & has_above;
      Word index = grid.index_of(values[i]);
      if (kHasHoles) {
        const Word is_hole = -Word{values[i] != values[i]};
        index = (index & ~is_hole) | ((from_behind | (from_above & ~has_behind)) & is_hole);
      }
      behind[i] = index;
      above[i] = index - from_behind;
      across[i] = index - from_behind - from_above;
    }
  }

  // The padding is the origin, and so has no error.
  INLINE i32 errors_of(const Row& row, const Real* __restrict values) const {
    const Grid<Real> grid = grid_;
    const ErrorUnits<Real> units(task_.error_unit);
    const Word* __restrict const indices = behind_ + row.place;
    u32 sum = 0;
    for (int i = 0; i < (row.padded & -kGroup); ++i)
      sum += units.template of<u32>(Base::value(grid, indices[i]) - values[i]) &
             -u32{values[i] == values[i]};
    return sum;
  }

  INLINE void restore(const Row& row) {
    const Grid<Real> grid = grid_;
    const Word* __restrict const indices = behind_ + row.place;
    Real* __restrict const values = restored_.room(row);
    for (int i = 0; i < (row.padded & -kGroup); ++i) values[i] = Base::value(grid, indices[i]);
    restored_.write(row);
  }

  Rows<Real> restored_;
  alignas(64) Word across_[2 * kGroup + kLongestRow];
};

// The lanes so many places earlier within each half of a vector, or else zeros.
template <int kPlaces>
struct EarlierInHalf {
  static constexpr int of(int lane, int count) {
    return lane % (count / 2) >= kPlaces ? lane - kPlaces : count + lane + count / 2 - kPlaces;
  }
};
struct LastInHalf {
  static constexpr int of(int lane, int count) { return lane | (count / 2 - 1); }
};
struct OtherHalf {
  static constexpr int of(int lane, int count) { return lane ^ count / 2; }
};

// Replaces the terms with their running sums.
template <class Word>
INLINE void add_up(Word* terms, int count) {
  constexpr int kEach = 32 / sizeof(Word);
  using Words = typename VectorType<Word, kEach>::Type;
  const Words second_half = Words(u64x4{0, 0, ~u64{0}, ~u64{0}});
  Words carry{};
  for (int i = 0; i < count; i += kEach) {
    Words sums = load<Words>(terms + i);
    sums += shuffled<EarlierInHalf<1>>(sums, Words{});
    sums += shuffled<EarlierInHalf<2>>(sums, Words{});
    if constexpr (kEach > 8) sums += shuffled<EarlierInHalf<4>>(sums, Words{});
    const Words own = permuted<LastInHalf>(sums), other = permuted<OtherHalf>(own);
    store(terms + i, sums + (other & second_half) + carry);
    carry += in_order(own + other);
  }
}

template <class Real, class Word>
class Joiner : Worker<Real, Word> {
  using Base = Worker<Real, Word>;
  using Base::task_, Base::differences_;

 public:
  explicit Joiner(const Task& task) : Base(task) {}

  void join() {
    GroupReader reader{task_.widths, {}};
    for (int part = 0; part < kParts; ++part) reader.parts[part] = task_.parts[part].data;
    for_each_row(task_, [&](const Row& row) INLINED {
      reader.take(differences_, row.padded / kGroup);
      if (task_.axes & kAlongRow) add_up(differences_, row.padded);
      const Grid<Real> grid = this->grid_;
      const Word has_above = row.has_above, has_behind = row.has_behind;
      Word* __restrict const behind = this->behind_ + row.place;
      Word* __restrict const above = this->above_;
      Real* __restrict const values = this->rows_.room(row);
      INDEPENDENT
      for (int i = 0; i < (row.padded & -kGroup); ++i) {
        above[i] = (above[i] & has_above) + differences_[i];
        behind[i] = (behind[i] & has_behind) + above[i];
        values[i] = Base::value(grid, behind[i]);
      }
      this->rows_.write(row);
    });
  }
};

// A worker is too large for the stack of a caller's thread.
template <template <class, class> class Kind, class Body>
auto with_worker(const Task& task, Body body) {
  const Buffer room(host_memory(), sizeof(Kind<double, u32>));
  const auto with_real = [&](auto real) {
    return task.is_short() ? body(*new (room.data()) Kind<decltype(real), u16>(task))
                           : body(*new (room.data()) Kind<decltype(real), u32>(task));
  };
  return task.field.is_wide ? with_real(double{}) : with_real(float{});
}

bool widths_suit_parts(const Task& task) {
  constexpr i64 kAtOnce = 1 << 10;
  i64 sizes[kParts] = {};
  u8 widest = 0;
  for (i64 first = 0, all = task.bricks.groups(); first < all; first += kAtOnce) {
    u16 quiet = 0, others = 0, low_bits = 0;
    for (i64 i = first, end = lesser(first + kAtOnce, all); i < end; ++i) {
      const u8 width = task.widths[i];
      widest = greater(widest, width);
      quiet += u8(width - 1)<2, others += width> 2, low_bits += greater<u8>(width, 4) - 4;
    }
    sizes[kQuads] += quiet * bytes_in(kQuads, 2);
    sizes[kPairs] += others * bytes_in(kPairs, 4);
    sizes[kLowBits] += low_bits * bytes_in(kLowBits, 5);
  }
  for (int part = 0; part < kParts; ++part)
    if (sizes[part] != task.parts[part].size) return false;
  return widest <= task.widest;
}

}  // namespace

Costs sample_differences(const differences::Task& task) {
  Costs costs{};
  for (int sample = 0; sample < samples_for(task); ++sample)
    (task.field.is_wide ? add_sample<double> : add_sample<float>)(task, sample, costs);
  return costs;
}

Split split_differences(const differences::Task& task, Workspace& scratch, Workspace& kept) {
  u8* const widths = scratch.take(task.bricks.groups());
  u8* rooms[kParts];
  for (int part = 0; part < kParts; ++part) rooms[part] = scratch.take(task.room(part));
  GroupWriter writer{widths, {rooms[kQuads], rooms[kPairs], rooms[kLowBits]}};
  Split split{{widths, task.bricks.groups()}, {}, 0};
  split.errors =
      with_worker<Splitter>(task, [&](auto& splitter) { return splitter.split(writer); });
  for (int part = 0; part < kParts; ++part)
    split.parts[part] = {rooms[part], writer.parts[part] - rooms[part]};
  Bytes& low_bits = split.parts[kLowBits];
  u8* const copy = kept.take(low_bits.size);
  std::copy_n(std::exchange(low_bits.data, copy), low_bits.size, copy);
  return split;
}

bool join_differences(const differences::Task& task) {
  if (!widths_suit_parts(task)) return false;
  with_worker<Joiner>(task, [](auto& joiner) { joiner.join(); });
  return true;
}

}  // namespace spline::ISA
