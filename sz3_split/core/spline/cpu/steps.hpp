// The CPU's rANS for spline codes, a step of 32 at a time. A step is its tokens, then the true
// tokens of rare ones, then for large codes and escapes the odd raw bits through the states, then
// whole words of raw bits.
#pragma once

#include <optional>

#include "common/memory.hpp"
#include "common/reals.hpp"
#include "rans/cpu/lanes.hpp"
#include "spline/header.hpp"

namespace spline::ISA {

namespace rans = ::rans::ISA;
using rans::Lanes, rans::load_lanes, rans::stage;

static_assert(kStepCodes == rans::kLanes);

// Above its first slot, an encoder's entry has the count of its raw bits, or else a mark.
constexpr u32 kRawCount = 15 << kPrecision, kNeedsSlowWay = 16 << kPrecision;

// What pads the last step of a brick: a context of its own, in which the code 0 is certain.
constexpr u16 kIdleSymbol = kSymbols + kZeroToken;

using spline::needs_slow_way;

INLINE u32xN needs_slow_way(u32xN token) {
  return u32xN((token == kRareToken) | (token == kEscapeToken) |
               (i32xN(token) >= i32(kFirstWideToken)));
}

INLINE u32xN narrow_raw_count(u32xN token) {
  return large_raw_count(token) & u32xN(i32xN(token) > i32(kEscapeToken));
}

template <class Real>
INLINE void store_codes(Real* to, f32xN codes) {
  store(to, __builtin_convertvector(codes, typename VectorType<Real, kGroupLanes>::Type));
}

template <class Real>
INLINE f32xN load_codes(const Real* from) {
  return __builtin_convertvector((load<typename VectorType<Real, kGroupLanes>::Type>(from)), f32xN);
}

// Fills a context's entries for the encoder. A token that the table lacks takes the rare one's.
inline void fill_entries(const Table& table, int tokens, u32* entries) {
  u32 frequencies[kMostTokens];
  table.frequencies(frequencies);
  rans::fill_encoding_table(frequencies, table.tokens(), entries);
  const u32 rare = entries[kRareToken] |= kNeedsSlowWay;
  for (int token = 0; token < table.tokens(); ++token) {
    entries[token] |=
        needs_slow_way(u32(token)) ? kNeedsSlowWay : raw_count<float>(token) << kPrecision;
    if (frequencies[token] == 0) entries[token] = rare;
  }
  std::fill(entries + table.tokens(), entries + tokens, rare);
}

// `counts` has kMostTokens for each context. Returns how many tables are needed.
template <class Real>
int fit_tables(const u64* counts, Table* tables) {
  int needed = 1;
  for (int context = 0; context < kContexts; ++context) {
    tables[context].fit(counts + context * kMostTokens, token_count<Real>());
    if (tables[context].length > 0) needed = context + 1;
  }
  return needed;
}

// An encoder's entry for each symbol, and for the idle one.
template <class Real>
const u32* encoding_tables(const Table* tables, int count, Workspace& workspace) {
  u32* const entries = workspace.take<u32>(kSymbols + kMostTokens);
  entries[kSymbols + kRareToken] = 0;
  entries[kIdleSymbol] = rans::idle_entry(kPrecision);
  for (int context = 0; context < kContexts; ++context) {
    u32* const own = entries + context * kMostTokens;
    if (context < count) {
      fill_entries(tables[context], token_count<Real>(), own);
    } else {
      std::copy_n(own - kMostTokens, token_count<Real>(), own);
    }
  }
  return entries;
}

// Puts the states in front of a segment's words, and returns where it starts.
INLINE u16* close_run(const rans::Encoder& encoder) {
  u32 states[kStepCodes];
  u8 packed[kLargestStates];
  store(states, encoder.states());
  const i64 size = transfer_states(BitWriter(packed), states);
  std::memcpy(encoder.words() - size / 2, packed, size);
  return encoder.words() - size / 2;
}

// There is none if the segment is too short for its states.
INLINE std::optional<rans::Decoder> open_run(const u16* words, i64 count) {
  u32 states[kStepCodes] = {};
  const i64 size =
      transfer_states(BitReader(reinterpret_cast<const u8*>(words), 2 * count), states);
  if (size < 0) return {};
  return rans::Decoder(load_lanes(states), words + size / 2, words + count);
}

// The slow way, for any raw bits. It is inlined because a call in the loop would keep the states
// out of registers.
template <class Real>
INLINE void put_any_raw(rans::Encoder& encoder, const u32* entries, const u16* symbols,
                        const Real* codes) {
  using Word = WordOf<Real>;
  u64 raw[kStepCodes];
  u32 words[kStepCodes], odd_count[kStepCodes], odd[kStepCodes], rare_count[kStepCodes],
      rare[kStepCodes];
  for (int lane = 0; lane < kStepCodes; ++lane) {
    const u32 symbol = symbols[lane], token = symbol & 0xFF;
    const u32 count = raw_count<Real>(token);
    const bool is_rare = entries[symbol] == entries[symbol - token + kRareToken];
    rare_count[lane] = is_rare ? 8 : 0;
    rare[lane] = is_rare ? token : 0;
    raw[lane] = token == kEscapeToken ? bits_of(codes[lane])
                : count               ? large_raw_bits<Real>(bits_of(codes[lane]), Word{count})
                                      : 0;
    words[lane] = count / 16;
    odd_count[lane] = count % 16;
    odd[lane] = odd_count[lane] ? raw[lane] >> 16 * words[lane] : 0;
  }
  for (u32 word = sizeof(Real) / 2; word-- > 0;)
    for (int lane = kStepCodes - 1; lane >= 0; --lane)
      if (word < words[lane]) encoder.put_word(raw[lane] >> 16 * word);
  encoder.put_bits(load_lanes(odd), load_lanes(odd_count));
  encoder.put_bits(load_lanes(rare), load_lanes(rare_count));
}

struct StepEntries {
  Lanes entries;
  bool has_raw;

  INLINE StepEntries(const u32* table, const u16* symbols) {
    entries = stage([&](int g) INLINED { return gather(table, symbols + kGroupLanes * g); });
    has_raw = any(entries.any_bits() & (kRawCount | kNeedsSlowWay));
  }
};

// `codes` counts only where a token has raw bits: it has the large codes, and the values of
// escapes.
template <class Real>
INLINE void put_step(rans::Encoder& encoder, const StepEntries& step, const u32* entries,
                     const u16* symbols, const Real* codes) {
  const Lanes& found = step.entries;
  if (step.has_raw) {
    if (any(found.any_bits() & kNeedsSlowWay)) {
      put_any_raw(encoder, entries, symbols, codes);
    } else {
      const Lanes count =
          stage([&](int g) INLINED { return (found[g] & kRawCount) >> kPrecision; });
      // As large_raw_bits. A whole number's mantissa has a 0 where the sign goes.
      const Lanes raw = stage([&](int g) INLINED {
        const u32xN bits = u32xN(load_codes(codes + kGroupLanes * g));
        return (bits >> (kMantissaBits<float> - 2 - count[g]) | bits >> 31) &
               ~(~u32xN{} << count[g]);
      });
      encoder.put_bits(raw, count);
    }
  }
  encoder.put(found, kPrecision);
}

// Returns the true tokens.
template <class Real>
INLINE Lanes take_any_raw(rans::Decoder& decoder, Lanes coded, Real* codes, Real* exact) {
  using Word = WordOf<Real>;
  u64 raw[kStepCodes];
  u32 tokens[kStepCodes], counts[kStepCodes], odd[kStepCodes];
  const Lanes told = decoder.take_bits(stage([&](int g) { return (coded[g] == kRareToken) & 8; }));
  const u32xN last = u32xN{} + u32(token_count<Real>() - 1);
  store(tokens, stage([&](int g) {
          return coded[g] == kRareToken ? (told[g] < last ? told[g] : last) : coded[g];
        }));
  for (int lane = 0; lane < kStepCodes; ++lane) counts[lane] = raw_count<Real>(tokens[lane]);
  store(odd, decoder.take_bits(
                 stage([&](int g) { return load<u32xN>(counts + kGroupLanes * g) % 16; })));
  for (int lane = 0; lane < kStepCodes; ++lane) raw[lane] = u64{odd[lane]} << (counts[lane] & 48);
  for (u32 word = 0; word < sizeof(Real) / 2; ++word)
    for (int lane = 0; lane < kStepCodes; ++lane)
      if (word < counts[lane] / 16) raw[lane] |= u64{decoder.take_word()} << 16 * word;
  for (int lane = 0; lane < kStepCodes; ++lane) {
    if (tokens[lane] == kEscapeToken) {
      codes[lane] = -Real(0);
      exact[lane] = bit_cast<Real>(Word(raw[lane]));
    } else if (counts[lane]) {
      codes[lane] =
          bit_cast<Real>(large_code_bits<Real, Word>(tokens[lane], raw[lane], counts[lane]));
    } else {
      codes[lane] = Real(int(tokens[lane] - kZeroToken));
    }
  }
  return load_lanes(tokens);
}

// A table for each context of a header, and after them one for idle lanes, in which 0 is certain.
inline const u32* decoding_tables(const Table* tables, int count, Workspace& workspace) {
  u32* const entries = workspace.take<u32>((count + 1) << kPrecision);
  for (int context = 0; context < count; ++context) {
    u32 frequencies[kMostTokens];
    tables[context].frequencies(frequencies);
    rans::fill_decoding_table(frequencies, tables[context].tokens(),
                              entries + (context << kPrecision));
  }
  u32 certain[kZeroToken + 1] = {};
  certain[kZeroToken] = 1 << kPrecision;
  rans::fill_decoding_table(certain, kZeroToken + 1, entries + (count << kPrecision));
  return entries;
}

// A copy of a stream's words is aligned, and has room for the reads that overshoot.
inline const u16* copy_of_words(const u8* in, size_t count, Workspace& workspace) {
  u16* const words = workspace.take<u16>(count + rans::Decoder::kSlackWords);
  std::memcpy(words, in, 2 * count);
  std::fill_n(words + count, rans::Decoder::kSlackWords, 0);
  return words;
}

// Returns the tokens. The values of escapes go to `exact`, and where there may be any, it says so.
template <class Real>
INLINE Lanes take_step(rans::Decoder& decoder, const u32* entries, const Lanes& contexts,
                       Real* codes, Real* exact, bool& may_have_escapes) {
  const auto small_codes = [](u32xN token) INLINED { return to_floats(i32xN(token - kZeroToken)); };
  const Lanes slots = stage(
      [&](int g) INLINED { return contexts[g] << kPrecision | decoder.slots(g, kPrecision); });
  const Lanes found = rans::look_up(entries, slots);
  decoder.advance(found, kPrecision);
  const Lanes tokens = stage([&](int g) INLINED { return found[g] & 0xFF; });
  static_assert(kRareToken == 31, "one more than any smaller token must fit in five bits");
  if (!any(stage([&](int g) INLINED { return tokens[g] + 1; }).any_bits() & ~31u)) {
#pragma GCC unroll 4
    for (int g = 0; g < rans::kGroups; ++g)
      store_codes(codes + kGroupLanes * g, small_codes(tokens[g]));
    return tokens;
  }
  if (any(stage([&](int g) INLINED { return needs_slow_way(tokens[g]); }).any_bits())) {
    may_have_escapes = true;
    return take_any_raw(decoder, tokens, codes, exact);
  }
  const Lanes count = stage([&](int g) INLINED { return narrow_raw_count(tokens[g]); });
  const Lanes raw = decoder.take_bits(count);
#pragma GCC unroll 4
  for (int g = 0; g < rans::kGroups; ++g) {
    const u32xN large = large_code_bits<float>(tokens[g], raw[g], count[g]);
    store_codes(codes + kGroupLanes * g, count[g] == 0 ? small_codes(tokens[g]) : f32xN(large));
  }
  return tokens;
}

}  // namespace spline::ISA
