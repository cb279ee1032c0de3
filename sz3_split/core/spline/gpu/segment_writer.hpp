// One team's rANS for a segment of a spline stream. It writes backwards.
#pragma once

#include "rans/gpu/lanes.hpp"
#include "spline/gpu/tiles.hpp"

namespace spline {

// Marks in an EncodingEntry's fields, between its bias and its count of other slots.
constexpr u32 kHasRaw = 1 << 17, kIsRare = 1 << 18;

class SegmentWriter {
 public:
  DEVICE SegmentWriter(const TileTask& tile, const EncodingEntry* entries, u16* end)
      : symbols_(as_array<u16>(tile.symbols)),
        extras_(as_array<Real>(tile.extras)),
        entries_(entries),
        end_(end) {}

  DEVICE void put_brick(const Brick& brick, const BrickNote& note) {
    if (!note.is_empty()) {
      put_tokens(brick, note);
      if (note.density) put_flags(note, stretches_in(brick.size()));
      put_in_first_lane(note.fields(), BrickNote::kLevelBits + BrickNote::kDensityBits);
    }
    put_in_first_lane(!note.is_empty(), 1);
  }

  // Returns how many words the segment has.
  DEVICE u32 finish() {
    __shared__ struct {
      u32 states[kLanes], words;
      alignas(2) u8 packed[kLargestStates];
    } of_teams[kTeams];
    auto& own = of_teams[team()];
    own.states[lane()] = state_;
    sync_team();
    if (lane() == 0) own.words = u32(transfer_states(BitWriter(own.packed), own.states)) / 2;
    sync_team();
    const u32 words = own.words;
    for (u32 i = lane(); i < words; i += kLanes)
      end_[start_ - i32(words - i)] = load<u16>(own.packed + 2 * i);
    sync_team();
    return words - start_;
  }

 private:
  static constexpr int kSteps = kStretchCodes / kStepCodes;
  static constexpr u32 kIdle = ~0u;

  struct Item {
    u32 token;
    EncodingEntry entry;
    Real extra;
  };

  // A stretch's symbols are loaded two stretches ahead, and its entries and large codes one, so
  // that the states seldom wait for memory.
  DEVICE void put_tokens(const Brick& brick, const BrickNote& note) {
    const int size = brick.size();
    u64 low = note.coded[0] | u64{note.coded[1]} << 32,
        high = note.coded[2] | u64{note.coded[3]} << 32;
    u32 symbols[kSteps];
    Index place;
    const auto load_symbols = [&] {
      const int stretch = (high ? 64 + bit_length(high) : bit_length(low)) - 1;
      if (stretch >= 64) high ^= u64{1} << (stretch - 64);
      if (0 <= stretch && stretch < 64) low ^= u64{1} << stretch;
      const int point = stretch * kStretchCodes + lane();
      place = brick.first + point;
#pragma unroll
      for (int k = 0; k < kSteps; ++k)
        symbols[k] = stretch >= 0 && point + k * kStepCodes < size
                         ? symbols_[place + k * kStepCodes]
                         : kIdle;
    };
    Item next[kSteps], items[kSteps];
    const auto load_items = [&] {
#pragma unroll
      for (int k = 0; k < kSteps; ++k) {
        const bool idle = symbols[k] == kIdle;
        next[k].token = idle ? kZeroToken : symbols[k] & 0xFF;
        next[k].entry = idle ? EncodingEntry{} : entries_[symbols[k]];
        next[k].extra = next[k].token >= kEscapeToken ? extras_[place + k * kStepCodes] : 0;
      }
      load_symbols();
    };
    load_symbols();
    load_items();
#pragma unroll 1
    for (int left = note.coded_stretches(); left > 0; --left) {
#pragma unroll
      for (int k = 0; k < kSteps; ++k) items[k] = next[k];
      load_items();
#pragma unroll
      for (int k = kSteps - 1; k >= 0; --k) {
        if (team_ballot(items[k].entry.fields & kHasRaw)) put_raw(items[k]);
        put(items[k].entry);
      }
    }
  }

  DEVICE void put_raw(const Item& item) {
    using Word = WordOf<Real>;
    const bool is_rare = item.entry.fields & kIsRare, is_large = item.token > kEscapeToken;
    const u32 large_count = large_raw_count(greater(item.token, kFirstLargeToken));
    Word raw = large_raw_bits<Real>(bits_of(item.extra), Word{large_count});
    if (!team_ballot(is_rare | needs_slow_way(item.token)))
      return put_bits(u32(raw), is_large ? large_count : 0);
    const u32 count = raw_count<Real>(item.token);
    if (item.token == kEscapeToken) raw = bits_of(item.extra);
#pragma unroll 1
    for (u32 word = sizeof(Real) / 2; word-- > 0;)
      put_word(word < count / 16, u32(raw >> 16 * word));
    put_bits(u32(raw >> (count & 48) % (8 * sizeof raw)), count % 16);
    put_bits(item.token, is_rare ? 8 : 0);
  }

  DEVICE void put_flags(const BrickNote& note, int count) {
    const u32 slots = note.coded_slots();
    const EncodingEntry coded = encoding_entry({0, slots}, kPrecision);
    const EncodingEntry other = encoding_entry({slots, (1 << kPrecision) - slots}, kPrecision);
#pragma unroll
    for (int word = kStretchWords - 1; word >= 0; --word)
      if (32 * word < count)
        put(int(32 * word + lane()) >= count ? EncodingEntry{}
            : note.coded[word] >> lane() & 1 ? coded
                                             : other);
  }

  DEVICE void put(EncodingEntry entry) {
    const u32 others = entry.fields >> 20;
    flush(state_ >= (1u << 31) - (others << (31 - kPrecision)));
    const u32 quotient = __umulhi(state_, entry.reciprocal) >> entry.fields % 32;
    state_ += quotient * others + (entry.fields >> 5 & 0xFFF);
  }

  DEVICE void put_in_first_lane(u32 value, u32 count) { put_bits(value, lane() == 0 ? count : 0); }

  // The lowest `count` bits, which are at most 15.
  DEVICE void put_bits(u32 value, u32 count) {
    flush(state_ >> (31 - count) != 0);
    state_ = state_ << count | (value & ((1 << count) - 1));
  }

  DEVICE void put_word(bool wanted, u32 word) {
    const u32 votes = team_ballot(wanted);
    // Found by every lane, so that the store needs no branch.
    const i32 place = opaque(start_ - __popc(votes >> lane()));
    if (wanted) end_[place] = u16(word);
    start_ -= __popc(votes);
  }

  DEVICE void flush(bool full) {
    put_word(full, state_);
    state_ = full ? state_ >> 16 : state_;
  }

  const u16* symbols_;
  const Real* extras_;
  const EncodingEntry* entries_;
  u16* end_;
  i32 start_ = 0;
  u32 state_ = kLowestState;
};

}  // namespace spline
