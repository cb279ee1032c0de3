// One team's way through the bricks of a spline stream's segment. It writes backwards.
#pragma once

#include "spline/gpu/step_writer.hpp"

namespace spline {

// The tokens from this one up are so rare that their counts and entries stay in global memory.
constexpr u32 kNearTokens = 64;

using NearEntries = EncodingEntry[kContexts][kNearTokens];

// A ShortCode with its context.
struct Symbol {
  ShortCode code;
  u32 context;

  DEVICE explicit Symbol(u32 bits)
      : code{bits % (1 << ShortCode::kContextShift)}, context(bits >> ShortCode::kContextShift) {}
};

class SegmentWriter : public StepWriter {
 public:
  DEVICE SegmentWriter(const TileTask& tile, NearEntries& near, const EncodingEntry* entries,
                       u16* end)
      : StepWriter(end),
        codes_(as_array<u16>(tile.codes)),
        extras_(as_array<Real>(tile.extras)),
        near_(shared_address(near)),
        entries_(entries) {}

  DEVICE void put_brick(u32 first_code, int size, const BrickNote& note) {
    if (!note.is_empty()) {
      put_tokens(first_code, size, note);
      if (note.density) put_flags(note, stretches_in(size));
      put_in_first_lane(note.fields(), BrickNote::kLevelBits + BrickNote::kDensityBits);
    }
    put_in_first_lane(!note.is_empty(), 1);
  }

 private:
  static constexpr int kSteps = kStretchCodes / kStepCodes;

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
        items[k] = {token,
                    shared<EncodingEntry>(near_ + (symbol.context * kNearTokens + token) *
                                                      u32(sizeof(EncodingEntry))),
                    symbol.code.near_code()};
        least = lesser(least, symbol.code.bits);
      }
      if (RARELY(ShortCode{least}.has_extra() | (size - first <= kStretchCodes - kStepCodes))) {
#pragma unroll
        for (int k = 0; k < kSteps; ++k) {
          const Symbol symbol(next[k]);
          if (symbol.code.has_extra())
            items[k] = item_with(symbol, extras_[first_code + first + k * kStepCodes]);
          if (first + k * kStepCodes >= size) items[k].entry = {};
        }
      }
      load_codes();
#pragma unroll
      for (int k = kSteps - 1; k >= 0; --k) put_step(items[k]);
    }
  }

  DEVICE Item item_with(const Symbol& symbol, Real extra) const {
    const u32 token = symbol.code.token(extra);
    return {token, entries_[symbol.context * kMostTokens + token], extra};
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

  DEVICE void put_in_first_lane(u32 value, u32 count) { put_bits(value, lane() == 0 ? count : 0); }

  const u16* codes_;
  const Real* extras_;
  const SharedAddress near_;
  const EncodingEntry* entries_;
};

}  // namespace spline
