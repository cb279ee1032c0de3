// The header of a spline stream, for the CPU and the GPU alike. One function lists its fields, and
// runs with a writer or a reader.
#pragma once

#include "spline/symbols.hpp"

namespace spline {

constexpr int kLargestWeight = 1023;

// The most that the writer can take: under 3 bytes a root and 32 a pass.
constexpr int kLargestHeader = kContexts * kMostRoots * 3 + kMostPasses * 32;

class BitWriter {
 public:
  SHARED explicit BitWriter(u8* out) : out_(out) {}

  SHARED void bits(u32& value, int count) { put(value, count); }

  // An Exp-Golomb code.
  SHARED void number(u32& value, int order) {
    const u32 shifted = value + (1 << order);
    const int length = bit_length(shifted) - 1;
    put(1 << (length - order), length - order + 1);
    put(shifted - (1 << length), length);
  }

  SHARED void require(bool) {}
  SHARED bool sound() const { return true; }

  // Pads to a whole word, and returns the size.
  SHARED i64 finish() {
    put(0, -(8 * size_ + held_) & 15);
    return size_;
  }

 private:
  SHARED void put(u32 value, int count) {
    pending_ |= u64{value} << held_;
    for (held_ += count; held_ >= 8; held_ -= 8, pending_ >>= 8) out_[size_++] = u8(pending_);
  }

  u8* out_;
  int size_ = 0, held_ = 0;
  u64 pending_ = 0;
};

// Past the end it gives zeros, and is no longer sound.
class BitReader {
 public:
  SHARED BitReader(const u8* in, i64 size) : in_(in), size_(size) {}

  SHARED void bits(u32& value, int count) { value = take(count); }

  SHARED void number(u32& value, int order) {
    int length = order;
    while (length < kLongestNumber && !take(1)) ++length;
    require(length < kLongestNumber);
    value = (1 << length) + take(length) - (1 << order);
  }

  SHARED void require(bool condition) { sound_ = sound_ && condition; }
  SHARED bool sound() const { return sound_ && position_ <= size_; }

  SHARED i64 finish() {
    take(-(8 * position_ - held_) & 15);
    return position_;
  }

 private:
  static constexpr int kLongestNumber = 16;

  SHARED u32 take(int count) {
    for (; held_ < count; held_ += 8, ++position_)
      pending_ |= u64(position_ < size_ ? in_[position_] : 0) << held_;
    const u32 value = u32(pending_ & ((u64{1} << count) - 1));
    pending_ >>= count;
    held_ -= count;
    return value;
  }

  const u8* in_;
  i64 size_;
  int position_ = 0, held_ = 0;
  u64 pending_ = 0;
  bool sound_ = true;
};

template <class Real>
struct StreamHeader {
  Real step;
  Real origin;  // The tile's first value.
  Schedule schedule;
  int table_count;
  Table tables[kContexts];

  // Returns the header's size, or -1 if what was read is damaged. The schedule must be started.
  template <class Coder>
  SHARED i64 transfer(Coder coder) {
    real(coder, step);
    real(coder, origin);
    coder.require(step >= Ieee<Real>::kSmallestNormal && step <= Ieee<Real>::kLargest);
    int level = 0;
    for (int p = 0; p < schedule.pass_count; ++p) {
      Pass& pass = schedule.passes[p];
      u32 axis = pass.axis;
      coder.bits(axis, 2);
      pass.axis = axis;

      count(coder, pass.edge_order, 0, 2);
      weights(coder, pass.weights);
      weights(coder, pass.neighbour_weights);
      level = near(coder, pass.levels[kBlack], level, 1, 0, kHighestLevel);
      near(coder, pass.levels[kWhite], level, 0, 0, kHighestLevel);
    }
    count(coder, table_count, 3, kContexts);
    coder.require(table_count > 0);
    for (int t = 0; t < table_count; ++t) table(coder, tables[t]);
    const i64 size = coder.finish();
    return coder.sound() ? size : -1;
  }

  SHARED i64 read(const u8* in, i64 size, const Axes& shape) {
    schedule.start(shape);
    const i64 header_size = transfer(BitReader(in, size));
    if (header_size < 0 || !schedule.lay_out()) return -1;
    for (int p = 0; p < schedule.pass_count; ++p) {
      const Pass& pass = schedule.passes[p];
      if (pass.edge_order >= pass.known[pass.axis]) return -1;
    }
    return header_size;
  }

 private:
  template <class Coder>
  SHARED static void real(Coder& coder, Real& value) {
    WordOf<Real> word = 0;
    for (u32 shift = 0; shift < 8 * sizeof(Real); shift += 32) {
      u32 part = u32(bits_of(value) >> shift);
      coder.bits(part, 32);
      word |= WordOf<Real>{part} << shift;
    }
    value = bit_cast<Real>(word);
  }

  template <class Coder>
  SHARED static void count(Coder& coder, int& value, int order, u32 highest) {
    u32 number = value;
    coder.number(number, order);
    coder.require(number <= highest);
    value = lesser(number, highest);
  }

  // As its difference from a guess, in the order 0, -1, 1, -2, 2 and so on.
  template <class Coder, class Integer>
  SHARED static int near(Coder& coder, Integer& value, int guess, int order, int low, int high) {
    u32 folded = value < guess ? 2 * u32(guess - value) - 1 : 2 * u32(value - guess);
    coder.number(folded, order);
    const int found = guess + (folded & 1 ? -int(folded / 2) - 1 : int(folded / 2));
    coder.require(low <= found && found <= high);
    return value = clamped(found, low, high);
  }

  template <class Coder, int kCount>
  SHARED static void weights(Coder& coder, int (&values)[kCount]) {
    u32 present = 0;
    for (int value : values) present |= value != 0;
    coder.bits(present, 1);
    for (int& value : values)
      value = present ? near(coder, value, 0, 3, -kLargestWeight, kLargestWeight) : 0;
  }

  template <class Coder>
  SHARED static void table(Coder& coder, Table& table) {
    count(coder, table.length, 2, token_count<Real>() - kZeroToken);
    int before = 0;
    for (int root = 0; root < table.length; ++root) {
      if (root == kRareToken - kZeroToken) continue;
      const bool escape = root == kEscapeToken - kZeroToken;
      const int guess = escape ? 0 : before;
      const int order = root == 0 ? 4 : greater(bit_length(guess) - 2, 0);
      const int found = near(coder, table.roots[root], guess, order, 0, kLargestRoot);
      if (!escape) before = found;
    }
  }
};

}  // namespace spline
