// The CPU's rANS for spline codes, a step of 32 at a time. A step is its tokens, then the true
// tokens of rare ones, then for large codes and escapes the odd raw bits through the states, then
// whole words of raw bits.
#pragma once

#include "rans_lanes.hpp"
#include "spline_symbols.hpp"

namespace spline {

static_assert(kStepCodes == rans::kLanes);

// The most words that one code takes.
template <class Real>
constexpr int kCodeWords = 2 + sizeof(Real) / 2;

// Marks in an encoder's entry, above its first slot.
constexpr u32 kHasRaw = 1 << 14, kNeedsSlowWay = 1 << 15;

// What pads the last step of a run: a context of its own, in which the code 0 is certain.
constexpr u16 kIdleSymbol = kSymbols + kZeroToken;

INLINE u32x8 needs_slow_way(u32x8 token) {
  return u32x8((token == kRareToken) | (token == kEscapeToken) |
               (i32x8(token) >= i32(kFirstWideToken)));
}

INLINE u32x8 narrow_raw_count(u32x8 token) {
  return large_raw_count(token) & u32x8(i32x8(token) > i32(kEscapeToken));
}

INLINE void store_codes(float* to, f32x8 codes) { store(to, codes); }
INLINE f32x8 load_codes(const float* from) { return load<f32x8>(from); }

INLINE void store_codes(double* to, f32x8 codes) {
#if defined(__AVX2__)
  _mm256_storeu_pd(to, _mm256_cvtps_pd(_mm256_castps256_ps128(codes)));
  _mm256_storeu_pd(to + 4, _mm256_cvtps_pd(_mm256_extractf128_ps(codes, 1)));
#else
  for (int lane = 0; lane < 8; ++lane) to[lane] = codes[lane];
#endif
}

INLINE f32x8 load_codes(const double* from) {
  f32x8 codes = {};
  for (int lane = 0; lane < 8; ++lane) codes[lane] = float(from[lane]);
  return codes;
}

// Fills a context's entries for the encoder. A token that the table lacks takes the rare one's.
inline void fill_entries(const Table& table, int tokens, u32* entries) {
  u32 frequencies[kMostTokens];
  table.frequencies(frequencies);
  rans::fill_encoding_table(frequencies, table.tokens(), entries);
  const u32 rare = entries[kRareToken] |= kHasRaw | kNeedsSlowWay;
  for (int token = 0; token < table.tokens(); ++token) {
    entries[token] |= (token >= int(kEscapeToken) ? kHasRaw : 0) |
                      (needs_slow_way(u32(token)) ? kNeedsSlowWay : 0);
    if (frequencies[token] == 0) entries[token] = rare;
  }
  std::fill(entries + table.tokens(), entries + tokens, rare);
}

// The slow way, for any raw bits. `exact_bits` gives those of an escape from its lane.
template <class Real, class ExactBits>
__attribute__((noinline)) rans::Encoder put_any_raw(rans::Encoder encoder, const u32* entries,
                                                    const u32* symbols, int colour,
                                                    const Real* codes, ExactBits exact_bits) {
  using Word = WordOf<Real>;
  u64 raw[kStepCodes];
  u32 words[kStepCodes], odd_count[kStepCodes], odd[kStepCodes], rare_count[kStepCodes],
      rare[kStepCodes];
  for (int lane = 0; lane < kStepCodes; ++lane) {
    const u32 symbol = symbols[lane] >> 16 * colour & 0xFFFF, token = symbol & 0xFF;
    const u32 count = raw_count<Real>(token);
    const bool is_rare = entries[symbol] == entries[symbol - token + kRareToken];
    rare_count[lane] = is_rare ? 8 : 0;
    rare[lane] = is_rare ? token : 0;
    raw[lane] = token == kEscapeToken ? exact_bits(lane)
                : count               ? large_raw_bits<Real>(bits_of(codes[lane]), Word{count})
                                      : 0;
    words[lane] = count / 16;
    odd_count[lane] = count % 16;
    odd[lane] = odd_count[lane] ? raw[lane] >> 16 * words[lane] : 0;
  }
  for (u32 word = sizeof(Real) / 2; word-- > 0;)
    for (int lane = kStepCodes - 1; lane >= 0; --lane)
      if (word < words[lane]) encoder.put_word(raw[lane] >> 16 * word);
  for (int group = rans::kGroups - 1; group >= 0; --group)
    encoder.put_bits(group, load<u32x8>(odd + 8 * group), load<u32x8>(odd_count + 8 * group));
  for (int group = rans::kGroups - 1; group >= 0; --group)
    encoder.put_bits(group, load<u32x8>(rare + 8 * group), load<u32x8>(rare_count + 8 * group));
  return encoder;
}

template <class Real, class ExactBits>
INLINE void put_step(rans::Encoder& encoder, const u32* entries, const u32* symbols, int colour,
                     const Real* codes, ExactBits exact_bits) {
  const u8* own = reinterpret_cast<const u8*>(symbols) + 2 * colour;
  u32x8 found[rans::kGroups], marks = {};
#pragma GCC unroll 4
  for (int group = 0; group < rans::kGroups; ++group) {
    found[group] =
        collect([&](int lane) { return entries[load<u16>(own + 32 * group + 4 * lane)]; });
    marks |= found[group];
  }
  if (any(marks & kHasRaw)) {
    if (any(marks & kNeedsSlowWay)) {
      encoder = put_any_raw(encoder, entries, symbols, colour, codes, exact_bits);
    } else {
#pragma GCC unroll 4
      for (int group = rans::kGroups - 1; group >= 0; --group) {
        const u32x8 count = narrow_raw_count(load<u32x8>(own + 32 * group) & 0xFF),
                    small = u32x8(count == 0);
        const u32x8 raw =
            large_raw_bits<float>(u32x8(load_codes(codes + 8 * group)), count - 2 * small);
        encoder.put_bits(group, raw & ~small, count);
      }
    }
  }
#pragma GCC unroll 4
  for (int group = rans::kGroups - 1; group >= 0; --group) encoder.put(group, found[group]);
}

template <class Real>
__attribute__((noinline)) rans::Decoder take_any_raw(rans::Decoder decoder, u32* tokens,
                                                     Real* codes, Real* exact) {
  using Word = WordOf<Real>;
  u64 raw[kStepCodes];
  u32 counts[kStepCodes], odd[kStepCodes];
  for (int group = 0; group < rans::kGroups; ++group) {
    const u32x8 token = load<u32x8>(tokens + 8 * group), rare = u32x8(token == kRareToken);
    const u32x8 told = decoder.take_bits(group, rare & 8),
                last = u32x8{} + u32(token_count<Real>() - 1);
    store(tokens + 8 * group, rare ? (told < last ? told : last) : token);
  }
  for (int lane = 0; lane < kStepCodes; ++lane) counts[lane] = raw_count<Real>(tokens[lane]);
  for (int group = 0; group < rans::kGroups; ++group)
    store(odd + 8 * group, decoder.take_bits(group, load<u32x8>(counts + 8 * group) % 16));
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
  return decoder;
}

// Returns whether there are escapes, whose values are then in `exact`.
template <class Real>
INLINE bool take_step(rans::Decoder& decoder, const u32* entries, const u16* contexts, Real* codes,
                      Real* exact) {
  const auto small_codes = [](u32x8 token) {
    return __builtin_convertvector(i32x8(token - kZeroToken), f32x8);
  };
  u32x8 tokens[rans::kGroups], has_raw = {};
#pragma GCC unroll 4
  for (int group = 0; group < rans::kGroups; ++group) {
    const u32x8 table = load_widened(contexts + 8 * group) << kPrecision;
    const u32x8 entry = gather(entries, table | decoder.slots(group));
    decoder.advance(group, entry);
    tokens[group] = entry & 0xFF;
    has_raw |= u32x8(i32x8(tokens[group]) >= i32(kRareToken));
    store_codes(codes + 8 * group, small_codes(tokens[group]));
  }
  if (!any(has_raw)) return false;
  if (any(needs_slow_way(tokens[0]) | needs_slow_way(tokens[1]) | needs_slow_way(tokens[2]) |
          needs_slow_way(tokens[3]))) {
    u32 all[kStepCodes];
#pragma GCC unroll 4
    for (int group = 0; group < rans::kGroups; ++group) store(all + 8 * group, tokens[group]);
    decoder = take_any_raw(decoder, all, codes, exact);
    return std::count(all, all + kStepCodes, kEscapeToken) > 0;
  }
#pragma GCC unroll 4
  for (int group = 0; group < rans::kGroups; ++group) {
    const u32x8 count = narrow_raw_count(tokens[group]);
    const u32x8 large =
        large_code_bits<float>(tokens[group], decoder.take_bits(group, count), count);
    store_codes(codes + 8 * group, count == 0 ? small_codes(tokens[group]) : f32x8(large));
  }
  return false;
}

}  // namespace spline
