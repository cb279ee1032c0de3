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

// The indices of the plane behind, and those of the row above less their own plane behind.
struct alignas(64) Neighbours {
  u32 behind[kLongestRow], above[kLongestRow];
};

template <class Real>
class Splitter {
 public:
  explicit Splitter(const Task& task)
      : task_(task), grid_(task.grid<Real>()), rows_(task.field.values), restored_(task.restored) {}

  // Returns the sum of the errors.
  i64 split(GroupWriter& out) {
    GroupWriter writer = out;
    const u32 along_row = -u32{(task_.axes & kAlongRow) != 0};
    i64 errors = 0;
    u32* const across = across_ + kGroup;
    across[-1] = 0;
    for_each_row(task_, [&](const Row& row) INLINED {
      const Real* const values = rows_.read(row, grid_.origin);
      task_.has_holes ? take_across<true>(row, values, across)
                      : take_across<false>(row, values, across);
      if (task_.error_unit != 0) errors += errors_of(row, values);
      if (task_.restored.data) restore(row);
      const auto half = [&](int x) INLINED {
        return load<u32x8>(across + x) - (load<u32x8>(across + x - 1) & along_row);
      };
      int x = 0;
      for (; x + kGroup <= row.count; x += kGroup) writer.put({half(x), half(x + 8)});
      if (x == row.count) return;
      const i32x8 left = row.count - x - i32x8{0, 1, 2, 3, 4, 5, 6, 7};
      writer.put({half(x) & u32x8(left > 0), half(x + 8) & u32x8(left > 8)});
    });
    out = writer;
    return errors;
  }

 private:
  // A hole repeats the point behind it, or else the one above.
  template <bool kHasHoles>
  INLINE void take_across(const Row& row, const Real* __restrict values, u32* __restrict across) {
    const Grid<Real> grid = grid_;
    const u32 has_above = row.has_above, has_behind = row.has_behind;
    u32* __restrict const behind = earlier_.behind + row.place;
    u32* __restrict const above = earlier_.above;
    INDEPENDENT
    for (int i = 0; i < (row.padded & -kGroup); ++i) {
      const u32 from_behind = behind[i] & has_behind, from_above = above[i] & has_above;
      u32 index = grid.index_of(values[i]);
      if (kHasHoles) {
        const u32 is_hole = -u32{values[i] != values[i]};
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
    const u32* __restrict const indices = earlier_.behind + row.place;
    u32 sum = 0;
    for (int i = 0; i < (row.padded & -kGroup); ++i)
      sum +=
          units.template of<u32>(grid.value(indices[i]) - values[i]) & -u32{values[i] == values[i]};
    return sum;
  }

  INLINE void restore(const Row& row) {
    const Grid<Real> grid = grid_;
    const u32* __restrict const indices = earlier_.behind + row.place;
    Real* __restrict const values = restored_.room(row);
    for (int i = 0; i < (row.padded & -kGroup); ++i) values[i] = grid.value(indices[i]);
    restored_.write(row);
  }

  const Task& task_;
  const Grid<Real> grid_;
  Rows<Real> rows_, restored_;
  Neighbours earlier_;
  alignas(64) u32 across_[kGroup + kLongestRow];
};

// The lanes so many places earlier within each four, or else zeros.
template <int kPlaces>
struct EarlierInFour {
  static constexpr int of(int lane, int count) {
    return lane % 4 >= kPlaces ? lane - kPlaces : count + lane + 4 - kPlaces;
  }
};
struct LastInFour {
  static constexpr int of(int lane, int) { return lane | 3; }
};
struct FourEarlier {
  static constexpr int of(int lane, int count) { return lane < 4 ? count + lane : lane - 4; }
};

// Running sums, which start from the `carry` in every lane. That then moves on.
INLINE u32x8 running_sums(u32x8 terms, u32x8& carry) {
  terms += shuffled<EarlierInFour<1>>(terms, u32x8{});
  terms += shuffled<EarlierInFour<2>>(terms, u32x8{});
  const u32x8 totals = permuted<LastInFour>(terms);
  terms += shuffled<FourEarlier>(totals, u32x8{}) + carry;
  carry += totals + permuted<Swapped<4>>(totals);
  return terms;
}

template <class Real>
class Joiner {
 public:
  explicit Joiner(const Task& task) : task_(task), rows_(task.field.values) {}

  void join() {
    GroupReader reader(task_);
    const Grid<Real> grid = task_.grid<Real>();
    const bool along_row = task_.axes & kAlongRow;
    for_each_row(task_, [&](const Row& row) INLINED {
      u32x8 carry{};
      for (int x = 0; x < row.padded; x += kGroup) {
        const Group group = reader.take();
        store(across_ + x, along_row ? running_sums(group.first, carry) : group.first);
        store(across_ + x + 8, along_row ? running_sums(group.second, carry) : group.second);
      }
      const u32 has_above = row.has_above, has_behind = row.has_behind;
      u32* __restrict const behind = earlier_.behind + row.place;
      u32* __restrict const above = earlier_.above;
      Real* __restrict const values = rows_.room(row);
      INDEPENDENT
      for (int i = 0; i < (row.padded & -kGroup); ++i) {
        above[i] = (above[i] & has_above) + across_[i];
        behind[i] = (behind[i] & has_behind) + above[i];
        values[i] = grid.value(behind[i]);
      }
      rows_.write(row);
    });
  }

 private:
  const Task& task_;
  Rows<Real> rows_;
  Neighbours earlier_;
  alignas(64) u32 across_[kLongestRow];
};

// They are too large for the stack of a caller's thread.
template <template <class> class Worker, class Body>
auto with_worker(const Task& task, Body body) {
  const Buffer room(host_memory(), sizeof(Worker<double>));
  return task.field.is_wide ? body(*new (room.data()) Worker<double>(task))
                            : body(*new (room.data()) Worker<float>(task));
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
  return widest <= kWidest;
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
  GroupWriter writer(widths, rooms);
  Split split{{widths, task.bricks.groups()}, {}, 0};
  split.errors =
      with_worker<Splitter>(task, [&](auto& splitter) { return splitter.split(writer); });
  for (int part = 0; part < kParts; ++part)
    split.parts[part] = {rooms[part], writer.end_of(part) - rooms[part]};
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
