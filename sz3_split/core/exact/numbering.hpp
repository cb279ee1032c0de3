// Exact coding gives each value a whole number, which spline stores, and keeps what that leaves out
// as the value's rest. This is what it does to one value, for the CPU and the GPU alike.
// docs/exact.md specifies it.
#pragma once

#include "common/view.hpp"
#include "tile/values.hpp"

namespace exact {

constexpr char kDamaged[] = "the rest of its values is damaged";

enum class Way : u64 {
  kIntegers,  // The distance from the least, in units of a divisor, less some low bits.
  kFloats,    // The float, cut to a shorter mantissa and a narrower exponent.
  kGrids,     // The nearest point of its plane's grid.
  kTable      // The value's place among the distinct ones.
};

// As a payload stores it.
struct Numbering {
  Way way;
  u64 span;     // The greatest number.
  u64 first;    // For integers the least rank, and for floats the least code.
  u64 divisor;  // For integers.
  u64 dropped;  // The low bits of an integer or a mantissa that go to the rest.
  u64 zeros;    // How many of those are 0 in all floats, and so are not stored.
  u64 floor;    // Floats with a smaller exponent have the step of those with this one.
  Bytes side;   // The grids, or the payload of the table.
  Bytes rest;

  SHARED bool is_wide() const { return span > kLargestSpanInFloat; }
};

// Point k stands for origin + (k + first) * step / scale.
struct PlaneGrid {
  double origin, first, step, scale;
};

// A plane of fewer values is not worth a grid of its own, so then the whole tile is one.
SHARED i64 plane_size_of(const View& tile) {
  const i64 size = tile.shape[2] * tile.shape[3];
  return size < 2048 ? tile.size() : size;
}

// What the bits of a type mean. Types of one width share their code, and differ only in this.
struct Encoding {
  u32 mantissa_bits;  // 0 for integers.
  bool is_signed;
};

// A set of distinct values, with open addressing. A key is a rank less `first`, plus 1.
struct ValueTable {
  static constexpr i64 kMostEntries = 1 << 16;

  u64 first;
  u32 slot_bits;
  u32 limit;    // It gives up on more values.
  u8* keys;     // For each slot, or 0.
  u16* places;  // For each slot: where its value is among the entries.
  u8* entries;  // The values, in rising order.
};

struct Task {
  View tile;
  Encoding encoding;
  const u64* holes;  // May be null.
  Numbering numbering;
  u8* work;  // The numbers, as dense floats. An encoder makes holes NaN.
  const PlaneGrid* grids;
  i64 plane_size;
  i8* corrections;  // For grids: each value's rank less that of its point. A decoder's may be null.
  ValueTable table;  // A decoder has only the entries.
  u64* misses;       // For an encoder: gets the values that the numbering cannot give back.
};

struct Split {
  Bytes rest;  // The bits, for integers and floats.
  i64 misses;
  i64 corrections;  // How many are not 0.
};

// The type in which values of this width are worked on.
template <class Stored>
using Word = typename Integers<(sizeof(Stored) > 4 ? 8 : 4)>::Unsigned;

template <class W>
struct Parts {
  W number, rest, rest_bits;
  W misses;  // 1 if the parts do not give the value back, and otherwise 0.
};

// Unsigned integers that order as the values do; see rank_of.
template <class Stored>
class Ranks {
  using W = Word<Stored>;

 public:
  static constexpr W kSign = W{1} << (8 * sizeof(Stored) - 1);

  SHARED explicit Ranks(Encoding encoding)
      : always_(encoding.is_signed ? kSign : 0),
        if_negative_(encoding.mantissa_bits ? kSign - 1 : 0) {}

  SHARED W of(Stored bits) const { return bits ^ always_ ^ (bits >= kSign ? if_negative_ : 0); }
  SHARED Stored bits_of(W rank) const { return rank ^ always_ ^ (rank & kSign ? 0 : if_negative_); }

 private:
  W always_, if_negative_;
};

template <class W>
SHARED W low_bits(W word, W count) {
  return word & ~(~W{} << count);
}

// Of a number from 1 up to the last whole one of the float of its width.
SHARED u32 highest_bit(u32 number) { return bit_length(number) - 1; }
SHARED u64 highest_bit(u64 number) { return bit_length(number) - 1; }

#ifndef DEVICE
template <class Vector>
SHARED Vector highest_bit(Vector numbers) {
  using Real = typename Floats<sizeof numbers[0] == 8>::Real;
  typedef Real Reals __attribute__((vector_size(sizeof(Vector))));
  constexpr Real kUnit = 1 / Traits<Real>::kEpsilon;
  const Reals reals = Reals(numbers + bits_of(kUnit)) - kUnit;
  return (Vector(reals) - bits_of(Real(1))) >> (sizeof(Real) == 8 ? 52 : 23);
}
#endif

// Each of the four ways is a class with these members:
//
//   split(bits)         the value's parts; its bits come in a Word
//   rest_bits(number)   how long the rest of a value with this number is
//   join(number, rest)  the value's bits; the rest may have other bits above its own

template <class Stored, bool kDivides>
class OfIntegers {
  using W = Word<Stored>;

 public:
  static constexpr Way kWay = Way::kIntegers;

  SHARED explicit OfIntegers(const Task& task)
      : ranks_(task.encoding),
        first_(task.numbering.first),
        divisor_(task.numbering.divisor),
        dropped_(task.numbering.dropped) {}

  SHARED Parts<W> split(W bits) const {
    const W distance = ranks_.of(bits) - first_, units = kDivides ? distance / divisor_ : distance;
    return {units >> dropped_, low_bits(units, dropped_), dropped_,
            kDivides && units * divisor_ != distance};
  }

  SHARED W rest_bits(W) const { return dropped_; }

  SHARED Stored join(W number, W rest) const {
    const W units = number << dropped_ | low_bits(rest, dropped_);
    return ranks_.bits_of(first_ + (kDivides ? units * divisor_ : units));
  }

 private:
  Ranks<Stored> ranks_;
  W first_, divisor_, dropped_;
};

// Numbers are even in the value below the floor, and in its logarithm above. So a field that
// changes its sign stays smooth, and one that spans many decades keeps its detail.
//
// V is a Word, or a vector of them.
template <class Stored>
class OfFloats {
  using W = Word<Stored>;
  static constexpr W kSign = Ranks<Stored>::kSign;

 public:
  static constexpr Way kWay = Way::kFloats;

  SHARED OfFloats(Encoding encoding, const Numbering& numbering)
      : mantissa_(encoding.mantissa_bits),
        first_(numbering.first),
        dropped_(numbering.dropped),
        zeros_(numbering.zeros),
        floor_(numbering.floor),
        zero_bits_(bit_length(cell_of(W{1}).start - 1)) {}

  SHARED explicit OfFloats(const Task& task) : OfFloats(task.encoding, task.numbering) {}

  template <class V>
  SHARED Parts<V> split(V bits) const {
    const V size = bits & (kSign - 1), exponent = clamped(size >> mantissa_, V{} + 1, V{} + floor_);
    const V shift = lesser(dropped_ + (floor_ - exponent), V{} + W{8 * sizeof(W) - 1});
    const V top = (size - ((exponent - 1) << mantissa_)) >> shift;
    const V cut = top == 0 ? V{} + zero_bits_ : shift;
    return {(bits == size ? kSign + top : (kSign - 1) - top) - first_,
            low_bits(size, cut) >> zeros_, cut - zeros_,
            lesser(size & low_bits(~W{0}, zeros_), V{} + 1)};
  }

  template <class V>
  SHARED V rest_bits(V number) const {
    return cell_around(number).bits - zeros_;
  }

  template <class V>
  SHARED V join(V number, V rest) const {
    const Cell<V> cell = cell_around(number);
    return (~(number + first_) & kSign) | (cell.start + low_bits(rest << zeros_, cell.bits));
  }

 private:
  // The sizes that share a number.
  template <class V>
  struct Cell {
    V start, bits;
  };

  template <class V>
  SHARED Cell<V> cell_around(V number) const {
    const V code = number + first_, top = ((code & kSign) == 0 ? ~code : code) & (kSign - 1);
    const Cell<V> cell = cell_of(greater(top, V{} + 1));
    return {top == 0 ? V{} : cell.start, top == 0 ? V{} + zero_bits_ : cell.bits};
  }

  template <class V>
  SHARED Cell<V> cell_of(V top) const {
    const W kept = mantissa_ - dropped_;
    const V depth =
        lesser(kept - highest_bit(lesser(top, V{} + (W{1} << kept))), V{} + (floor_ - 1));
    const V shift = dropped_ + depth;
    return {(top << shift) + (((floor_ - 1) - depth) << mantissa_), shift};
  }

  W mantissa_, first_, dropped_, zeros_, floor_, zero_bits_;
};

// Of one plane. The rest is a correction.
template <class Stored>
class OfGrid {
  using W = Word<Stored>;
  using Real = typename Floats<sizeof(W) == 8>::Real;

 public:
  static constexpr Way kWay = Way::kGrids;

  SHARED OfGrid(const PlaneGrid& grid, u64 span) : grid_(grid), span_(double(span)) {}

  SHARED Parts<W> split(W bits) const {
    const double steps = (double(bit_cast<Real>(bits)) - grid_.origin) * (grid_.scale / grid_.step);
    const double raised = clamped(steps - grid_.first, 0.0, span_) + 0x1p52;
    const W correction = rank_of(bit_cast<Real>(bits)) - rank_at(raised - 0x1p52);
    return {W(bits_of(raised) - bits_of(0x1p52)), correction, 0, correction + 128 > 255};
  }

  SHARED W rest_bits(W) const { return 0; }

  SHARED Stored join(W number, W rest) const {
    const double exact = bit_cast<double>(bits_of(0x1p52) | number) - 0x1p52;
    return Ranks<Stored>({1, true}).bits_of(rank_at(exact) + rest);
  }

 private:
  SHARED W rank_at(double number) const {
    const double point = grid_.origin + (number + grid_.first) * grid_.step / grid_.scale;
    return rank_of(Real(clamped<double>(point, Traits<Real>::kLowest, Traits<Real>::kLargest)));
  }

  PlaneGrid grid_;
  double span_;
};

template <class Stored>
class OfTable {
  using W = Word<Stored>;

 public:
  static constexpr Way kWay = Way::kTable;

  SHARED explicit OfTable(const Task& task) : ranks_(task.encoding), table_(task.table) {}

  SHARED W* keys() const { return reinterpret_cast<W*>(table_.keys); }
  SHARED W key_of(Stored bits) const { return ranks_.of(bits) - W(table_.first) + 1; }

  SHARED u32 first_slot(W key) const {
    return u32(key * 0x9E3779B97F4A7C15 >> (64 - table_.slot_bits));
  }
  SHARED u32 next_slot(u32 slot) const { return low_bits(slot + 1, table_.slot_bits); }

  // The key's, or else the free one that it would take.
  SHARED u32 slot_of(W key) const {
    u32 slot = first_slot(key);
    while ((keys()[slot] != key) & (keys()[slot] != 0)) slot = next_slot(slot);
    return slot;
  }

  // Once all keys are in, and sorted.
  SHARED void enter(W key, u32 place) const {
    table_.places[slot_of(key)] = place;
    entries()[place] = ranks_.bits_of(key - 1 + W(table_.first));
  }

  SHARED Parts<W> split(W bits) const {
    return {table_.places[slot_of(key_of(bits))], 0, 0, false};
  }

  SHARED W rest_bits(W) const { return 0; }
  SHARED Stored join(W number, W) const { return entries()[number]; }

 private:
  SHARED Stored* entries() const { return reinterpret_cast<Stored*>(table_.entries); }

  Ranks<Stored> ranks_;
  ValueTable table_;
};

// Calls body(way_in), where way_in(plane) gives the task's way for the values of a plane.
template <class Stored, class Body>
SHARED void with_way(const Task& task, Body body) {
  const auto everywhere = [&](auto way) INLINED { body([=](i64) INLINED { return way; }); };
  const Way way = task.numbering.way;
  if (way == Way::kTable) return everywhere(OfTable<Stored>(task));
  if constexpr (sizeof(Stored) > 1)
    if (way == Way::kFloats) return everywhere(OfFloats<Stored>(task));
  if constexpr (sizeof(Stored) > 2)
    if (way == Way::kGrids)
      return body([&](i64 plane)
                      INLINED { return OfGrid<Stored>(task.grids[plane], task.numbering.span); });
  task.numbering.divisor > 1 ? everywhere(OfIntegers<Stored, true>(task))
                             : everywhere(OfIntegers<Stored, false>(task));
}

SHARED bool has_rest_bits(const Numbering& numbering) {
  return numbering.way == Way::kFloats ? numbering.dropped > numbering.zeros || numbering.floor > 1
                                       : numbering.way == Way::kIntegers && numbering.dropped > 0;
}

}  // namespace exact
