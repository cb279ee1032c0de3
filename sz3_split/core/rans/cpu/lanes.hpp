// The rANS arithmetic that the byte coder and the spline codec share.
//
// A coded run is 32 states, then 16-bit words in the order that the decoder takes them: step by
// step, and within a step by lane. States lie in [2^15, 2^31). The encoder starts them all at 2^15
// and works backwards, so a sound run leaves the decoder there, with no word left.
#pragma once

#include <algorithm>

#include "common/vectors.hpp"
#include "rans/slots.hpp"

namespace rans::ISA {

constexpr int kLanes = 32;
constexpr int kGroups = kLanes / kGroupLanes;
constexpr size_t kStateBytes = 4 * kLanes;

// An encoder's entry per symbol: frequency << 16 | first slot. The bits between are the caller's.
inline void fill_encoding_table(const u32* frequencies, int symbols, u32* entries) {
  for (u32 s = 0, start = 0; s < u32(symbols); start += frequencies[s++])
    entries[s] = frequencies[s] << 16 | start;
}

// A decoder's entry per slot: (frequency - 1) << 20 | slot within the symbol << 8 | symbol.
inline void fill_decoding_table(const u32* frequencies, int symbols, u32* entries) {
  for (int s = 0; s < symbols; ++s) {
    const u32 frequency = frequencies[s];
    for (u32 slot = 0; slot < frequency; ++slot) *entries++ = (frequency - 1) << 20 | slot << 8 | s;
  }
}

// The entry of a symbol that is certain. It leaves a state as it is, so idle lanes code it.
constexpr u32 idle_entry(int bits) { return 1u << bits << 16; }

// A value for each lane, in groups that are a vector each.
struct Lanes {
  u32xN groups[kGroups];

  INLINE u32xN operator[](int group) const { return groups[group]; }
  INLINE u32xN any_bits() const {
    u32xN all = groups[0];
    for (int g = 1; g < kGroups; ++g) all |= groups[g];
    return all;
  }
};

// One stage of a step, for all groups. A processor looks too few instructions ahead to overlap the
// groups' long chains if they come one after another, so code goes stage by stage.
template <class ValueOf>
INLINE Lanes stage(ValueOf value_of) {
  Lanes lanes;
#pragma GCC unroll 4
  for (int g = 0; g < kGroups; ++g) lanes.groups[g] = in_order(u32xN(value_of(g)));
  return lanes;
}

INLINE Lanes load_lanes(const void* from) {
  return stage(
      [=](int g) INLINED { return load<u32xN>(static_cast<const u8*>(from) + sizeof(u32xN) * g); });
}

INLINE Lanes look_up(const u32* table, const Lanes& index) {
  return stage([&](int g) INLINED { return gather(table, index[g]); });
}

// Writes a run backwards. Give it the steps last to first.
class Encoder {
 public:
  static constexpr size_t kSlackWords = kStateBytes / 2 + kGroupLanes;

  // Before `end` there must be room for a word per symbol, and kSlackWords.
  explicit Encoder(u16* end)
      : states_(stage([](int) { return u32xN{} + kLowestState; })), words_(end) {}

  INLINE void put(const Lanes& entry, int bits) {
    const Lanes frequency = stage([&](int g) INLINED { return entry[g] >> 16; });
    const Lanes state =
        make_room(stage([&](int g) INLINED { return states_[g] >> (31 - bits); }), frequency);
    const Lanes quotient =
        stage([&](int g) INLINED { return estimate_quotient(state[g], frequency[g]); });
    const Lanes remainder =
        stage([&](int g) INLINED { return state[g] - quotient[g] * frequency[g]; });
    states_ = stage([&](int g) INLINED {
      const u32xN excess = u32xN(i32xN(remainder[g]) >> 31) & ((1 << bits) - frequency[g]);
      return ((quotient[g] << bits) + (entry[g] & ((1 << bits) - 1))) + (remainder[g] - excess);
    });
  }

  // Puts up to 15 raw bits a lane.
  INLINE void put_bits(const Lanes& value, const Lanes& count) {
    const Lanes state =
        make_room(stage([&](int g) INLINED { return states_[g] >> (31 - count[g]); }),
                  stage([](int) INLINED { return u32xN{} + 1; }));
    states_ = stage([&](int g) INLINED { return state[g] << count[g] | value[g]; });
  }

  INLINE void put_word(u16 word) { *--words_ = word; }

  INLINE const Lanes& states() const { return states_; }
  INLINE u16* words() const { return words_; }

  // Returns where the run starts.
  INLINE const u16* finish() {
    for (int group = kGroups - 1; group >= 0; --group)
      store(words_ -= 2 * kGroupLanes, states_[group]);
    return words_;
  }

 private:
  // The states, after each whose size has reached its limit has written a word.
  INLINE Lanes make_room(const Lanes& sizes, const Lanes& limits) {
    Lanes states;
#pragma GCC unroll 4
    for (int g = kGroups - 1; g >= 0; --g)
      states.groups[g] = renormalize_encode(words_, states_[g], sizes[g], limits[g]);
    return states;
  }

  Lanes states_;
  u16* words_;
};

class Decoder {
 public:
  // How far it may read past the end of a run, if overran() is asked once in seven words a lane.
  static constexpr size_t kSlackWords = 7 * kLanes + kGroupLanes;

  // The run holds at least its states.
  Decoder(const u16* run, const u16* end) : Decoder(load_lanes(run), run + kStateBytes / 2, end) {}

  Decoder(const Lanes& states, const u16* words, const u16* end)
      : states_(states), words_(words), end_(end) {}

  INLINE u32xN slots(int group, int bits) const { return states_[group] & ((1 << bits) - 1); }

  // Moves past the symbols whose entries were found at slots(), in the lanes that is_active(group).
  template <class IsActive>
  INLINE void advance(const Lanes& entry, int bits, IsActive is_active) {
    refill(stage([&](int g) INLINED {
      const u32xN high = states_[g] >> bits;
      return is_active(g) ? (entry[g] >> 20) * high + (high + (entry[g] >> 8 & 0xFFF)) : states_[g];
    }));
  }

  INLINE void advance(const Lanes& entry, int bits) {
    advance(entry, bits, [](int) INLINED { return i32xN{} - 1; });
  }

  // Takes up to 15 raw bits a lane.
  INLINE Lanes take_bits(const Lanes& count) {
    const Lanes rest = stage([&](int g) INLINED { return states_[g] >> count[g]; });
    const Lanes taken = stage([&](int g) INLINED { return states_[g] ^ rest[g] << count[g]; });
    refill(rest);
    return taken;
  }

  INLINE u16 take_word() { return *words_++; }

  INLINE bool overran() const { return words_ > end_; }

  INLINE bool ended_soundly() const {
    return words_ == end_ &&
           !any(stage([&](int g) { return states_[g] ^ kLowestState; }).any_bits());
  }

 private:
  INLINE void refill(const Lanes& state) {
    states_ =
        stage([&](int g) INLINED { return renormalize_decode(words_, state[g], kLowestState); });
  }

  Lanes states_;
  const u16* words_;
  const u16* end_;
};

}  // namespace rans::ISA
