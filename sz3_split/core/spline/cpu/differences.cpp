// The difference form on the CPU. It takes a plane of a brick through each step in turn, while that
// stays in the first cache.
#include <algorithm>

#include "spline/cpu/groups.hpp"
#include "spline/cpu/spline.hpp"
#include "spline/differences/sample.hpp"

namespace spline::ISA {
namespace {

using namespace differences;

constexpr int kPlaneValues = kLines * kLine;

// One plane of a brick. In a worker's arrays, each of its rows is padded to whole groups.
struct Plane {
  i64 number, row, column;
  int rows, columns, padded;
  bool has_behind;  // Whether it is differenced with the plane before.

  int size() const { return rows * padded; }

  template <class Real>
  Real* row_in(const View& view, int y) const {
    return address_in<Real>(view, number, row + y, column);
  }
};

template <class Body>
INLINE void for_each_plane(const Task& task, Body body) {
  for (i64 number = 0, count = task.bricks.count(); number < count; ++number) {
    const Brick brick = task.bricks.at(number);
    for (int z = 0; z < brick.planes; ++z)
      body(Plane{brick.plane + z, brick.row, brick.column, brick.rows, brick.columns,
                 brick.groups_a_row() * kGroup, z > 0 && task.axes & kAcrossPlanes});
  }
}

template <class Word>
constexpr Word all_bits_if(bool condition) {
  return -Word{condition};
}

// Calls body(first, count) for a row's whole groups, and for a last one that may overlap them.
template <class Body>
INLINE void in_groups(int columns, Body body) {
  body(0, columns & -kGroup);
  if (columns % kGroup) body(columns - kGroup, kGroup);
}

template <class Real, class Word>
void restore(const Grid<Real> grid, const Plane& plane, const Word* indices, const View& view) {
  const i64 pitch = view.strides[kRowAxis] / sizeof(Real);
  for (int y = 0; y < plane.rows; ++y, indices += plane.padded) {
    Real* const values = plane.row_in<Real>(view, y);
    const auto put = [&](int first, int count, i64 step) INLINED {
      INDEPENDENT
      for (int i = 0; i < count; ++i)
        values[(first + i) * step] = grid.value(SignedOf<Word>(indices[first + i]));
    };
    if (pitch == 1 && plane.columns >= kGroup) {
      in_groups(plane.columns, [&](int first, int count) INLINED { put(first, count, 1); });
    } else {
      put(0, plane.columns, pitch);
    }
  }
}

// Words of 16 bits, where they suffice, halve the work.
template <class Real, class Word>
class Splitter {
 public:
  explicit Splitter(const Task& task) : task_(task), grid_(task.grid<Real>()) {
    std::fill_n(across_, kBefore, 0);
  }

  // Returns the sum of the errors.
  i64 split(GroupWriter& writer) {
    Word *indices = planes_[0], *behind = planes_[1];
    i64 errors = 0;
    for_each_plane(task_, [&](const Plane& plane) {
      for (int y = 0; y < plane.rows; ++y) {
        const int columns = greater(plane.columns, kGroup), place = y * plane.padded;
        const Real* const values = read(plane, y);
        if (task_.error_unit != 0) errors += errors_of(values, columns);
        if (task_.only_rounds && !task_.restored.data) continue;
        // A hole repeats the point behind it, or else the one above.
        const bool has_above = y > 0 && task_.axes & kAcrossRows;
        const Word* const repeated = plane.has_behind ? behind + place
                                     : has_above      ? indices + place - plane.padded
                                                      : nullptr;
        task_.has_holes ? round<true>(values, columns, repeated, indices + place)
                        : round<false>(values, columns, repeated, indices + place);
      }
      if (task_.restored.data) restore(grid_, plane, indices, task_.restored);
      if (task_.only_rounds) return;
      take_differences(plane, indices, behind);
      writer.put(differences_, plane.size() / kGroup);
      std::swap(indices, behind);
    });
    return errors;
  }

 private:
  // A dense row of at least one group. What is added for that has no error.
  INLINE const Real* read(const Plane& plane, int y) {
    const View& view = task_.field.values;
    const Real* const values = plane.row_in<Real>(view, y);
    const i64 pitch = view.strides[kRowAxis] / sizeof(Real);
    if (pitch == 1 && plane.columns >= kGroup) {
      // A brick's rows are too short for the processor to foresee the next plane's.
      for (int at = 0; at < lesser(plane.columns, kLine); at += 64 / sizeof(Real))
        __builtin_prefetch(reinterpret_cast<const u8*>(values + at) + 4 * view.strides[2]);
      return values;
    }
    std::fill_n(row_, kGroup, grid_.value(0));
    for (int i = 0; i < plane.columns; ++i) row_[i] = values[i * pitch];
    return row_;
  }

  template <bool kHasHoles>
  INLINE void round(const Real* values, int columns, const Word* repeated, Word* indices) const {
    const Grid<Real> grid = grid_;
    const Word repeats = all_bits_if<Word>(repeated);
    if (!repeated) repeated = differences_;
    in_groups(columns, [&](int first, int count) INLINED {
      INDEPENDENT
      for (int i = first; i < first + count; ++i) {
        const Word is_hole = all_bits_if<Word>(kHasHoles && values[i] != values[i]);
        indices[i] = (grid.index_of(values[i]) & ~is_hole) | (repeated[i] & repeats & is_hole);
      }
    });
  }

  INLINE i32 errors_of(const Real* values, int columns) const {
    const Grid<Real> grid = grid_;
    const ErrorUnits<Real> units(task_.error_unit);
    u32 sum = 0;
    const auto add = [&](int first, int count, auto is_new) INLINED {
      for (int i = first; i < first + count; ++i)
        sum += units.template of<u32>(grid.value(grid.index_of(values[i])) - values[i]) &
               all_bits_if<u32>(is_new(i) & (values[i] == values[i]));
    };
    const int whole = columns & -kGroup;
    add(0, whole, [](int) { return true; });
    if (whole < columns) add(columns - kGroup, kGroup, [=](int i) { return i >= whole; });
    return sum;
  }

  void take_differences(const Plane& plane, const Word* indices, const Word* behind) {
    const Word has_behind = all_bits_if<Word>(plane.has_behind);
    const Word has_above = all_bits_if<Word>(task_.axes & kAcrossRows);
    const Word has_left = all_bits_if<Word>(task_.axes & kAlongRow);
    const int size = plane.size(), padded = plane.padded, columns = plane.columns;
    Word* const own = across_ + kBefore;
    const Word* const above = has_above ? own - padded : own;
    const auto at = [](const Word* words) INLINED { return load<Group<Word>>(words); };
    for (int i = 0; i < size; i += kGroup)
      store(own + i, at(indices + i) - (at(behind + i) & has_behind));
    const auto across = [&](int i) INLINED { return at(own + i) - (at(above + i) & has_above); };
    const Group<Word> lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const auto in_last_group = Group<Word>(lanes < Word(columns + kGroup - padded));
    for (int first = 0; first < size; first += padded) {
      Group<Word> follows = Group<Word>(lanes > 0) & has_left;
      int i = first;
      for (; i + kGroup < first + padded; i += kGroup, follows = Group<Word>{} + has_left)
        store(differences_ + i, across(i) - (across(i - 1) & follows));
      store(differences_ + i, (across(i) - (across(i - 1) & follows)) & in_last_group);
    }
  }

  // The zeros that stand for the row above the first.
  static constexpr int kBefore = kLine + 2 * kGroup;

  const Task& task_;
  const Grid<Real> grid_;
  alignas(64) Real row_[kPlaneValues];
  alignas(64) Word planes_[2][kPlaneValues], across_[kBefore + kPlaneValues];
  alignas(64) Word differences_[kPlaneValues];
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
class Joiner {
 public:
  explicit Joiner(const Task& task) : task_(task) {}

  void join() {
    GroupReader reader{task_.widths, {}};
    for (int part = 0; part < kParts; ++part) reader.parts[part] = task_.parts[part].data;
    const Grid<Real> grid = task_.grid<Real>();
    for_each_plane(task_, [&](const Plane& plane) {
      const int size = plane.size(), padded = plane.padded;
      Word* const sums = sums_;
      const auto at = [](const Word* words) INLINED { return load<Group<Word>>(words); };
      reader.take(sums, size / kGroup);
      for (int first = 0; task_.axes & kAlongRow && first < size; first += padded)
        add_up(sums + first, padded);
      for (int i = task_.axes & kAcrossRows ? padded : size; i < size; i += kGroup)
        store(sums + i, at(sums + i) + at(sums + i - padded));
      const Word has_behind = all_bits_if<Word>(plane.has_behind);
      for (int i = 0; i < size; i += kGroup)
        store(indices_ + i, (at(indices_ + i) & has_behind) + at(sums + i));
      restore(grid, plane, indices_, task_.field.values);
    });
  }

 private:
  const Task& task_;
  alignas(64) Word sums_[kPlaneValues], indices_[kPlaneValues];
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
  const auto room_of = [&](i64 size) { return scratch.take(task.only_rounds ? 0 : size); };
  u8* const widths = room_of(task.bricks.groups());
  u8* rooms[kParts];
  for (int part = 0; part < kParts; ++part) rooms[part] = room_of(task.room(part));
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
