// The rANS arithmetic that the byte coder and the spline codec share.
//
// A coded run is 32 states, then 16-bit words in the order that the decoder takes them: step by
// step, and within a step by lane. States lie in [2^15, 2^31). The encoder starts them all at 2^15
// and works backwards, so a sound run leaves the decoder there, with no word left.
#pragma once

#include <algorithm>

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

// Shares 2^bits slots among the symbols whose weight is not 0: one each, and the rest in proportion
// to what each deserves beyond one. Any weights give a valid table, unless all are 0.
inline bool share_slots(const u32* weights, int symbols, int bits, u32* frequencies) {
  u64 total = 0, spare = u64{1} << bits;
  for (int s = 0; s < symbols; ++s) {
    total += weights[s];
    spare -= weights[s] != 0;
  }
  if (total == 0) return false;
  const auto claim = [&](int s) { return std::max(u64{weights[s]} << bits, total) - total; };
  u64 all_claims = 0, claims = 0, given = 0;
  for (int s = 0; s < symbols; ++s) all_claims += claim(s);
  for (int s = 0; s < symbols; ++s) {
    frequencies[s] = weights[s] != 0;
    if (claim(s) == 0) continue;
    claims += claim(s);
    const u64 due = claims * spare / all_claims;
    frequencies[s] += due - given;
    given = due;
  }
  return true;
}

// An encoder's entry per symbol: frequency << 16 | first slot.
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
    states_[group] = (quotient << bits_) + (entry & 0xFFFF) + remainder - excess;
  }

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
  // How far it may read past the end of a run, if overran() is asked at least every four steps.
  static constexpr size_t kSlackWords = 4 * kLanes + 8;

  // The run holds at least its states.
  Decoder(const u16* run, const u16* end, int bits)
      : words_(run + kStateBytes / 2), end_(end), bits_(bits) {
    for (int group = 0; group < kGroups; ++group) states_[group] = load<u32x8>(run + 16 * group);
  }

  INLINE u32x8 slots(int group) const { return states_[group] & ((1 << bits_) - 1); }

  // Moves past the symbols whose entries were found at slots(), in the active lanes.
  INLINE void advance(int group, u32x8 entry, i32x8 active = i32x8{} - 1) {
    const u32x8 old = states_[group];
    const u32x8 state = active ? ((entry >> 20) + 1) * (old >> bits_) + (entry >> 8 & 0xFFF) : old;
    const i32x8 low = state >> 15 == 0;
    states_[group] = state << u32x8(low & 16) | take_words(words_, low);
  }

  INLINE bool overran() const { return words_ > end_; }

  INLINE bool ended_soundly() const {
    const u32x8 differences = (states_[0] ^ kLowestState) | (states_[1] ^ kLowestState) |
                              (states_[2] ^ kLowestState) | (states_[3] ^ kLowestState);
    for (int lane = 0; lane < 8; ++lane)
      if (differences[lane]) return false;
    return words_ == end_;
  }

 private:
  u32x8 states_[kGroups];
  const u16* words_;
  const u16* end_;
  int bits_;
};

}  // namespace rans
