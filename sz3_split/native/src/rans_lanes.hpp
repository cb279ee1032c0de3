// The rANS arithmetic that the byte coder and the spline codec share.
//
// A coded run is 32 states, then 16-bit words in the order that the decoder takes them: step by
// step, and within a step by lane. States lie in [2^15, 2^31). The encoder starts them all at 2^15
// and works backwards, so a sound run leaves the decoder there, with no word left.
#pragma once

#include <algorithm>

#include "rans_slots.hpp"
#include "vectors.hpp"

namespace rans {

constexpr int kLanes = 32;
constexpr int kGroups = kLanes / 8;
constexpr u32 kLowestState = 1 << 15;
constexpr size_t kStateBytes = 4 * kLanes;

// A weight is a count in one byte: 4 bits of exponent and 4 of mantissa, exact below 32.
constexpr u32 weight_value(u8 weight) {
  return weight < 16 ? weight : (16 + (weight & 15)) << ((weight >> 4) - 1);
}

// The nearest weight to a count of at most 2^18.
inline u8 weight_of(u32 count) {
  if (count < 32) return count;
  const int shift = 27 - __builtin_clz(count);
  return 16 * shift + ((count + (1 << (shift - 1))) >> shift);
}

// An encoder's entry per symbol: frequency << 16 | first slot. Bits 12 to 15 are the caller's.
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

// Writes a run backwards. Give it the steps last to first, and within a step the groups too.
class Encoder {
 public:
  static constexpr size_t kSlackWords = kStateBytes / 2 + 8;

  // Before `end` there must be room for a word per symbol, and kSlackWords.
  Encoder(u16* end, int bits) : words_(end), bits_(bits) {
    for (u32x8& state : states_) state = u32x8{} + kLowestState;
  }

  INLINE void put(int group, u32x8 entry) {
    u32x8 state = states_[group];
    const u32x8 frequency = entry >> 16;
    const i32x8 full = i32x8(state >> (31 - bits_)) >= i32x8(frequency);
    prepend_words(words_, state, full);
    state >>= u32x8(full & 16);
    const u32x8 quotient = estimate_quotient(state, frequency);
    const u32x8 remainder = state - quotient * frequency;
    const u32x8 excess = u32x8(i32x8(remainder) >> 31) & ((1 << bits_) - frequency);
    states_[group] = (quotient << bits_) + (entry & 0xFFF) + remainder - excess;
  }

  // Puts up to 15 raw bits a lane.
  INLINE void put_bits(int group, u32x8 value, u32x8 count) {
    const u32x8 state = states_[group];
    const i32x8 full = state >> (31 - count) != 0;
    prepend_words(words_, state, full);
    states_[group] = state >> u32x8(full & 16) << count | value;
  }

  INLINE void put_word(u16 word) { *--words_ = word; }

  // Returns where the run starts.
  INLINE const u16* finish() {
    for (int group = kGroups - 1; group >= 0; --group) store(words_ -= 16, states_[group]);
    return words_;
  }

 private:
  u32x8 states_[kGroups];
  u16* words_;
  int bits_;
};

class Decoder {
 public:
  // How far it may read past the end of a run, if overran() is asked once in seven words a lane.
  static constexpr size_t kSlackWords = 7 * kLanes + 8;

  // The run holds at least its states.
  Decoder(const u16* run, const u16* end, int bits)
      : words_(run + kStateBytes / 2), end_(end), bits_(bits) {
    for (int group = 0; group < kGroups; ++group) states_[group] = load<u32x8>(run + 16 * group);
  }

  // A copy whose precision the compiler knows.
  INLINE Decoder with_precision(int bits) const {
    Decoder copy = *this;
    copy.bits_ = bits;
    return copy;
  }

  INLINE u32x8 slots(int group) const { return states_[group] & ((1 << bits_) - 1); }

  // Moves past the symbols whose entries were found at slots(), in the active lanes.
  INLINE void advance(int group, u32x8 entry, i32x8 active = i32x8{} - 1) {
    const u32x8 old = states_[group], high = old >> bits_;
    refill(group, active ? (entry >> 20) * high + (high + (entry >> 8 & 0xFFF)) : old);
  }

  // Takes up to 15 raw bits a lane.
  INLINE u32x8 take_bits(int group, u32x8 count) {
    const u32x8 old = states_[group];
    refill(group, old >> count);
    return old ^ old >> count << count;
  }

  INLINE u16 take_word() { return *words_++; }

  INLINE bool overran() const { return words_ > end_; }

  INLINE bool ended_soundly() const {
    return words_ == end_ && !any((states_[0] ^ kLowestState) | (states_[1] ^ kLowestState) |
                                  (states_[2] ^ kLowestState) | (states_[3] ^ kLowestState));
  }

 private:
  INLINE void refill(int group, u32x8 state) {
    const i32x8 low = state >> 15 == 0;
    states_[group] = state << u32x8(low & 16) | take_words(words_, low);
  }

  u32x8 states_[kGroups];
  const u16* words_;
  const u16* end_;
  int bits_;
};

}  // namespace rans
