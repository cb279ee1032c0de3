// What rANS is on any device: its states, and how the weights of symbols become a table.
#pragma once

#include "common/shared.hpp"

namespace rans {

constexpr u32 kLowestState = 1 << 15;
constexpr u32 kSegmentsPerChunk = 16;

// A weight is a count in one byte: 4 bits of exponent and 4 of mantissa, exact below 32.
SHARED u32 weight_value(u8 weight) {
  return weight < 16 ? weight : (16 + (weight & 15)) << ((weight >> 4) - 1);
}

// The nearest weight to a count of at most 2^18.
SHARED u8 weight_of(u32 count) {
  if (count < 32) return count;
  const int shift = bit_length(count) - 5;
  return 16 * shift + ((count + (1 << (shift - 1))) >> shift);
}

// Shares 2^bits slots among the symbols whose weight is not 0: one each, and the rest in proportion
// to what each deserves beyond one. Any weights give a valid table, unless all are 0.
SHARED bool share_slots(const u32* weights, int symbols, int bits, u32* frequencies) {
  u64 total = 0, spare = u64{1} << bits;
  for (int s = 0; s < symbols; ++s) {
    total += weights[s];
    spare -= weights[s] != 0;
  }
  if (total == 0) return false;
  const auto claim = [&](int s) { return greater(u64{weights[s]} << bits, total) - total; };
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

}  // namespace rans
