// The fields of a spline stream's header, for the CPU and the GPU alike. One function lists a
// header's fields, and runs with a BitWriter or a BitReader.
#pragma once

#include "spline/tokens.hpp"

namespace spline {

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
    fill();
    const u32 next = u32(pending_);
    const int zeros = bit_length(next ^ (next - 1)) - 1;
    require(order + zeros < kLongestNumber);
    const int length = order + zeros < kLongestNumber ? order + zeros : order;
    const u32 field = take(2 * length - order + 1) >> (length - order + 1);
    value = (1 << length) + field - (1 << order);
  }

  SHARED void require(bool condition) { sound_ = sound_ && condition; }
  SHARED bool sound() const { return sound_ && 8 * position_ - held_ <= 8 * size_; }

  SHARED i64 finish() {
    take(-(8 * position_ - held_) & 15);
    return position_ - held_ / 8;
  }

 private:
  static constexpr int kLongestNumber = 16;

  // Leaves at least 32 bits pending.
  SHARED void fill() {
    if (held_ >= 32) return;
    u32 word = 0;
    UNROLLED
    for (int i = 0; i < 4; ++i) word |= u32(position_ + i < size_ ? in_[position_ + i] : 0) << 8 * i;
    pending_ |= u64{word} << held_;
    held_ += 32;
    position_ += 4;
  }

  SHARED u32 take(int count) {
    fill();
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

template <class Coder, class Real>
SHARED void transfer_real(Coder& coder, Real& value) {
  WordOf<Real> word = 0;
  for (u32 shift = 0; shift < 8 * sizeof(Real); shift += 32) {
    u32 part = u32(bits_of(value) >> shift);
    coder.bits(part, 32);
    word |= WordOf<Real>{part} << shift;
  }
  value = bit_cast<Real>(word);
}

template <class Coder>
SHARED void transfer_count(Coder& coder, int& value, int order, u32 highest) {
  u32 number = value;
  coder.number(number, order);
  coder.require(number <= highest);
  value = lesser(number, highest);
}

// As its difference from a guess, in the order 0, -1, 1, -2, 2 and so on.
template <class Coder, class Integer>
SHARED int transfer_near(Coder& coder, Integer& value, int guess, int order, int low, int high) {
  u32 folded = value < guess ? 2 * u32(guess - value) - 1 : 2 * u32(value - guess);
  coder.number(folded, order);
  const int found = guess + (folded & 1 ? -int(folded / 2) - 1 : int(folded / 2));
  coder.require(low <= found && found <= high);
  return value = clamped(found, low, high);
}

// A bit that says whether any is not 0, and if so all of them.
template <class Coder>
SHARED void transfer_weights(Coder& coder, int* values, int count, int order, int largest) {
  u32 present = 0;
  for (int k = 0; k < count; ++k) present |= values[k] != 0;
  coder.bits(present, 1);
  for (int k = 0; k < count; ++k)
    values[k] = present ? transfer_near(coder, values[k], 0, order, -largest, largest) : 0;
}

template <class Real, class Coder>
SHARED void transfer_table(Coder& coder, Table& table) {
  transfer_count(coder, table.length, 2, token_count<Real>() - kZeroToken);
  int before = 0;
  for (int root = 0; root < table.length; ++root) {
    if (root == kRareToken - kZeroToken) continue;
    const bool escape = root == kEscapeToken - kZeroToken;
    const int guess = escape ? 0 : before;
    const int order = root == 0 ? 4 : greater(bit_length(guess) - 2, 0);
    const int found = transfer_near(coder, table.roots[root], guess, order, 0, kLargestRoot);
    if (!escape) before = found;
  }
}

template <class Real, class Coder>
SHARED void transfer_tables(Coder& coder, int& count, Table* tables) {
  transfer_count(coder, count, 3, kContexts);
  coder.require(count > 0);
  for (int t = 0; t < count; ++t) transfer_table<Real>(coder, tables[t]);
}

template <class Coder>
SHARED void transfer_axis_and_edge(Coder& coder, PassShape& pass) {
  u32 axis = pass.axis;
  coder.bits(axis, 2);
  pass.axis = axis;
  transfer_count(coder, pass.edge_order, 0, 2);
}

template <class Real>
constexpr Real kSmallestNormal = Real(sizeof(Real) == 4 ? 0x1p-126 : 0x1p-1022);

template <class Coder, class Real>
SHARED void transfer_step_and_origin(Coder& coder, Real& step, Real& origin) {
  transfer_real(coder, step);
  transfer_real(coder, origin);
  coder.require(step >= kSmallestNormal<Real> && step <= Traits<Real>::kLargest);
}

}  // namespace spline
