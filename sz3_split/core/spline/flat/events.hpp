// How a flat stream codes its events, for the CPU and the GPU alike: an adaptive binary range
// coder, and a model that runs with either its writer or its reader. docs/spline-flat.md specifies
// them.
#pragma once

#include "common/shared.hpp"

namespace spline::flat {
namespace {

// The chance of a 1. It learns fast at first, since most streams are short.
class Chance {
 public:
  SHARED u32 in_4096ths() const { return (bits_ >> 4) ^ 2048; }

  SHARED void learn(bool bit) {
    const u32 seen = bits_ & 15, chance = in_4096ths(), shift = bit_length(seen + 1);
    const u32 next = bit ? chance + ((4095 - chance) >> shift) : chance - (chance >> shift);
    bits_ = u16((next ^ 2048) << 4 | lesser(seen + 1, 15u));
  }

 private:
  u16 bits_ = 0;
};

class Range {
 protected:
  // A 1 takes the numbers up to this.
  SHARED u32 middle(Chance chance) const {
    return low_ + u32(u64{high_ - low_} * chance.in_4096ths() >> 12);
  }

  // Calls settled(byte) for each byte that both ends now share.
  template <class Settled>
  SHARED void narrow(Chance& chance, bool bit, Settled settled) {
    const u32 split = middle(chance);
    if (bit) {
      high_ = split;
    } else {
      low_ = split + 1;
    }
    chance.learn(bit);
    for (; (low_ ^ high_) >> 24 == 0; low_ <<= 8, high_ = high_ << 8 | 0xFF)
      settled(u8(low_ >> 24));
  }

  u32 low_ = 0, high_ = ~0u;
};

// It counts on past the end of its room, without writing.
class RangeWriter : Range {
 public:
  SHARED RangeWriter(u8* out, i64 room) : out_(out), room_(room) {}

  SHARED bool bit(Chance& chance, bool bit) {
    narrow(chance, bit, [&](u8 byte) { put(byte); });
    return bit;
  }

  SHARED bool is_full() const { return size_ >= room_; }

  SHARED i64 finish() {
    put(u8(high_ >> 24));
    return size_;
  }

 private:
  SHARED void put(u8 byte) {
    if (size_ < room_) out_[size_] = byte;
    ++size_;
  }

  u8* out_;
  i64 room_, size_ = 0;
};

// Past the end it reads zeros.
class RangeReader : Range {
 public:
  SHARED explicit RangeReader(Bytes bytes) : bytes_(bytes) {
    for (int i = 0; i < 4; ++i) take();
  }

  SHARED bool bit(Chance& chance, bool) {
    const bool bit = number_ <= middle(chance);
    narrow(chance, bit, [&](u8) { take(); });
    return bit;
  }

  // A writer's last byte is the first of the four that a reader holds.
  SHARED i64 bytes_left() const { return bytes_.size - (taken_ - 3); }

 private:
  SHARED void take() {
    number_ = number_ << 8 | (taken_ < bytes_.size ? bytes_.data[taken_] : 0);
    ++taken_;
  }

  Bytes bytes_;
  i64 taken_ = 0;
  u32 number_ = 0;
};

// Codes numbers below 2^40 - 1: the length of one more than the number, and then its bits.
class NumberModel {
 public:
  template <class Coder>
  OUT_OF_LINE u64 transfer(Coder& callers, u64 number) {
    // A copy can stay in registers.
    Coder coder = callers;
    const int wanted = bit_length(number + 1) - 1;
    int length = 0;
    while (length + 1 < kLengths && coder.bit(longer_[length], length < wanted)) ++length;
    u64 found = 1;
    for (int place = length - 1; place >= 0; --place) {
      Chance even;
      found = 2 * found +
              coder.bit(found < 4 ? leading_[length][found - 1] : even, (number + 1) >> place & 1);
    }
    callers = coder;
    return found - 1;
  }

 private:
  static constexpr int kLengths = 40;

  Chance longer_[kLengths], leading_[kLengths][3];
};

// A difference that is not 0. Rows are counted through the whole tile.
struct Event {
  i64 row, x, difference;
};

class EventModel {
 public:
  SHARED explicit EventModel(i64 first_row) : last_{first_row - 1, 0, 1} {}

  template <class Coder>
  SHARED i64 transfer_count(Coder& coder, i64 count) {
    return NumberModel().transfer(coder, count);
  }

  // A reader ignores `wanted`.
  template <class Coder>
  SHARED Event transfer(Coder& coder, const Event& wanted) {
    Event event = last_;
    if (coder.bit(starts_row_[kind_], wanted.row > last_.row)) {
      event.row += 1 + rows_.transfer(coder, wanted.row - last_.row - 1);
      // An edge lies near where it did in the row before.
      const i64 move = wanted.x - first_x_;
      const i64 distance = moves_.transfer(coder, greater(move, -move));
      if (distance) went_left_ = coder.bit(moves_left_[went_left_], move < 0);
      event.x = first_x_ += went_left_ ? -distance : distance;
      kind_ = kFirstInRow;
    } else {
      const i64 gap = gaps_[kind_].transfer(coder, wanted.x - last_.x - 1);
      event.x += 1 + gap;
      kind_ = gap ? kAfterGap : kAdjacent;
    }
    const bool is_negative =
        coder.bit(negative_[kind_][last_.difference < 0], wanted.difference < 0);
    const i64 size = transfer_size(coder, greater(wanted.difference, -wanted.difference));
    event.difference = is_negative ? -size : size;
    return last_ = event;
  }

 private:
  enum Kind { kFirstInRow, kAfterGap, kAdjacent, kKinds };

  // Steps between flat regions come in few sizes, so the latest large ones are remembered.
  static constexpr int kSmall = 8, kRemembered = 15;

  template <class Coder>
  SHARED i64 transfer_size(Coder& coder, i64 wanted) {
    const int before = lesser(bit_length(greater(last_.difference, -last_.difference)), 3) - 1;
    if (!coder.bit(is_large_[before], wanted >= kSmall))
      return 1 + small_[kind_ == kAdjacent ? before : 0].transfer(coder, wanted - 1);
    int age = 0;
    while (age < kRemembered && latest_[age] != wanted) ++age;
    const bool is_known = coder.bit(is_known_, age < kRemembered);
    age =
        is_known ? int(lesser<u64>(ages_.transfer(coder, age), kRemembered - 1)) : kRemembered - 1;
    const i64 size =
        is_known ? greater<i64>(latest_[age], 1) : kSmall + large_.transfer(coder, wanted - kSmall);
    for (; age > 0; --age) latest_[age] = latest_[age - 1];
    return latest_[0] = size;
  }

  Event last_;
  Kind kind_ = kFirstInRow;
  i64 first_x_ = 0, latest_[kRemembered] = {};
  bool went_left_ = false;
  Chance starts_row_[kKinds], moves_left_[2], negative_[kKinds][2], is_large_[3], is_known_;
  NumberModel rows_, moves_, gaps_[kKinds], small_[3], ages_, large_;
};

}  // namespace
}  // namespace spline::flat
