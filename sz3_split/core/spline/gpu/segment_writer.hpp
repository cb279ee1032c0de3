// One team's rANS for a segment of a spline stream. It writes backwards.
#pragma once

#include "rans/gpu/lanes.hpp"
#include "spline/gpu/tiles.hpp"

namespace spline {

// Marks in an EncodingEntry's fields, between its bias and its count of other slots.
constexpr u32 kHasRaw = 1 << 17, kIsRare = 1 << 18;

// The tokens from this one up are so rare that their counts and entries stay in global memory.
constexpr u32 kNearTokens = 64;

using NearEntries = EncodingEntry[kContexts][kNearTokens];

// A ShortCode with its context.
struct Symbol {
  ShortCode code;
  u32 context;

  DEVICE explicit Symbol(u32 bits) : code{bits % (1 << ShortCode::kContextShift)}, context(bits >> ShortCode::kContextShift) {}
};

class SegmentWriter {
 public:
  DEVICE SegmentWriter(const TileTask& tile, NearEntries& near, const EncodingEntry* entries, u16* end)
      : codes_(as_array<u16>(tile.codes)), extras_(as_array<Real>(tile.extras)), near_(shared_address(near)), entries_(entries), end_(end) {}

  DEVICE void put_brick(u32 first_code, int size, const BrickNote& note) {
    if (!note.is_empty()) {
      put_tokens(first_code, size, note);
      if (note.density) put_flags(note, stretches_in(size));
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

  struct Item {
    u32 token;
    EncodingEntry entry;
    Real extra;
  };

  // A stretch's codes are loaded while the one after it is coded, so that the states seldom wait
  // for memory.
  DEVICE void put_tokens(u32 first_code, int size, const BrickNote& note) {
    const u16* const codes = codes_ + first_code + lane();
    const bool has_gaps = note.density;
    u32 next[kSteps];
    int stretch = stretches_in(size);
    const auto load_codes = [&] {
      for (--stretch; has_gaps && stretch >= 0 && !note.is_coded(stretch);) --stretch;
      const u16* const own = moved(codes, greater(stretch, 0) * kStretchCodes);
      prefetch(moved(own, 3 * lane()) - 4 * kStretchCodes);
#pragma unroll
      for (int k = 0; k < kSteps; ++k) next[k] = own[k * kStepCodes];
    };
#pragma unroll 1
    for (load_codes(); stretch >= 0;) {
      const int first = stretch * kStretchCodes + lane();
      Item items[kSteps];
      u32 least = ~0u;
#pragma unroll
      for (int k = 0; k < kSteps; ++k) {
        const Symbol symbol(next[k]);
        const u32 token = token_of_code<float>(symbol.code.near_code());
        items[k] = {token, shared<EncodingEntry>(near_ + (symbol.context * kNearTokens + token) * u32(sizeof(EncodingEntry))), symbol.code.near_code()};
        least = lesser(least, symbol.code.bits);
      }
      if (RARELY(ShortCode{least}.has_extra() | (size - first <= kStretchCodes - kStepCodes))) {
#pragma unroll
        for (int k = 0; k < kSteps; ++k) {
          const Symbol symbol(next[k]);
          if (symbol.code.has_extra()) items[k] = item_with(symbol, extras_[first_code + first + k * kStepCodes]);
          if (first + k * kStepCodes >= size) items[k].entry = {};
        }
      }
      load_codes();
#pragma unroll
      for (int k = kSteps - 1; k >= 0; --k) {
        if (team_ballot(items[k].entry.fields & kHasRaw)) put_raw(items[k]);
        put(items[k].entry);
      }
    }
  }

  DEVICE Item item_with(const Symbol& symbol, Real extra) const {
    const u32 token = symbol.code.token(extra);
    return {token, entries_[symbol.context * kMostTokens + token], extra};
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
    const i32 place = start_ - __popc(votes >> lane());
    if (u16* const to = moved(end_, place); wanted) *to = u16(word);
    start_ -= __popc(votes);
  }

  DEVICE void flush(bool full) {
    put_word(full, state_);
    state_ = full ? state_ >> 16 : state_;
  }

  const u16* codes_;
  const Real* extras_;
  const SharedAddress near_;
  const EncodingEntry* entries_;
  u16* end_;
  i32 start_ = 0;
  u32 state_ = kLowestState;
};

}  // namespace spline
