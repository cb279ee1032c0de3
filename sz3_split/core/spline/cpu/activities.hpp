// The CPU's way from a brick's tokens to their contexts, a step of 32 bytes at a time. It gives
// what spline/contexts.hpp defines.
#pragma once

#include "spline/contexts.hpp"
#include "spline/cpu/steps.hpp"

namespace spline::ISA {

using u8x32 = u8 __attribute__((vector_size(32)));

#if defined(__AVX512F__)

INLINE u8x32 to_bytes(const Lanes& lanes) {
  const auto half = [&](int g) { return _mm512_maskz_cvtepi32_epi8(0xFFFF, __m512i(lanes[g])); };
  return u8x32(_mm256_set_m128i(half(1), half(0)));
}

INLINE Lanes to_lanes(u8x32 bytes) {
  const __m128i halves[] = {_mm256_castsi256_si128(__m256i(bytes)),
                            _mm256_extracti128_si256(__m256i(bytes), 1)};
  return stage([&](int g) INLINED { return _mm512_maskz_cvtepu8_epi32(0xFFFF, halves[g]); });
}

#elif defined(__AVX2__)

INLINE u8x32 to_bytes(const Lanes& lanes) {
  const auto pair = [&](int g) {
    return _mm256_packus_epi32(__m256i(lanes[g]), __m256i(lanes[g + 1]));
  };
  return u8x32(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(pair(0), pair(2)),
                                           _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

INLINE Lanes to_lanes(u8x32 bytes) {
  const __m128i halves[] = {_mm256_castsi256_si128(__m256i(bytes)),
                            _mm256_extracti128_si256(__m256i(bytes), 1)};
  return stage([&](int g) INLINED {
    return _mm256_cvtepu8_epi32(g % 2 ? _mm_srli_si128(halves[g / 2], 8) : halves[g / 2]);
  });
}

#endif

#if defined(__AVX2__)

INLINE u8x32 magnitudes_of(u8x32 tokens) {
  const u8x32 zero = u8x32{} + kZeroToken, distance = greater(tokens, zero) - lesser(tokens, zero);
  const u8x32 halved = u8x32(_mm256_avg_epu8(__m256i(distance), __m256i(zero)));
  return lesser(lesser(distance, halved), u8x32{} + kLargestMagnitude);
}

INLINE u32 sum_of(u8x32 bytes) {
  const u64x4 sums = u64x4(_mm256_sad_epu8(__m256i(bytes), __m256i{}));
  return sums[0] + sums[1] + sums[2] + sums[3];
}

INLINE u8x32 activities_of(u8x32 magnitudes) {
  const __m256i own = __m256i(magnitudes), swapped = _mm256_permute2x128_si256(own, own, 1);
  const u8x32 first{0xFF}, last = u8x32(u64x4{0, 0, 0, u64{0xFF} << 56});
  const u8x32 before = first ? magnitudes : u8x32(_mm256_alignr_epi8(own, swapped, 15));
  const u8x32 after = last ? magnitudes : u8x32(_mm256_alignr_epi8(swapped, own, 1));
  return (before + after) + (magnitudes + magnitudes);
}

class ContextFinder {
 public:
  explicit ContextFinder(const Contexts& contexts)
      : bias_(_mm256_set1_epi8(contexts.bias)), last_(u8x32{} + u8(contexts.last)) {
    for (u32 i = 0; i < 32; ++i) {
      by_ones_[i] = i % 16 ? Contexts::of_sum(i % 16) : contexts.quietest;
      by_eights_[i] = i % 16 ? Contexts::of_sum(i % 16 * 8) : 0;
    }
  }

  INLINE u8x32 of(const u8* activities, const Contexts::Lags& lags) const {
    const auto at = [&](int k) INLINED { return load<__m256i>(activities - lags.of[k]); };
    const auto eighths = [](u8x32 bytes) INLINED { return u8x32(u32x8(bytes) >> 3) & 31; };
    const __m256i twice = _mm256_adds_epu8(at(0), at(2)), once = _mm256_adds_epu8(at(1), at(3));
    const __m256i all =
        _mm256_adds_epu8(_mm256_adds_epu8(twice, twice), _mm256_adds_epu8(once, bias_));
    const u8x32 sum = lesser(u8x32(all), u8x32{} + 127);
    const u8x32 mean =
        u8x32(_mm256_avg_epu8(_mm256_avg_epu8(at(0), at(2)), _mm256_avg_epu8(at(1), at(3))));
    const u8x32 quiet =
        greater(look_up(by_ones_, lesser(sum, u8x32{} + 15)), look_up(by_eights_, eighths(sum)));
    return lesser(quiet + greater(eighths(mean), u8x32{} + 2) - 2, last_);
  }

 private:
  INLINE static u8x32 look_up(u8x32 table, u8x32 index) {
    return u8x32(_mm256_shuffle_epi8(__m256i(table), __m256i(index)));
  }

  __m256i bias_;
  u8x32 last_, by_ones_{}, by_eights_{};
};

#else

template <class ValueOf>
INLINE u8x32 collect_bytes(ValueOf value_of) {
  u8 bytes[kStepCodes];
  for (int lane = 0; lane < kStepCodes; ++lane) bytes[lane] = value_of(lane);
  return load<u8x32>(bytes);
}

INLINE u8x32 to_bytes(const Lanes& lanes) {
  u32 words[kStepCodes];
  store(words, lanes);
  return collect_bytes([&](int lane) { return words[lane]; });
}

INLINE Lanes to_lanes(u8x32 bytes) {
  return stage([&](int g) { return collect([&](int lane) { return bytes[8 * g + lane]; }); });
}

INLINE u8x32 magnitudes_of(u8x32 tokens) {
  return collect_bytes([&](int lane) { return magnitude_of(tokens[lane]); });
}

INLINE u32 sum_of(u8x32 bytes) {
  u32 sum = 0;
  for (int lane = 0; lane < kStepCodes; ++lane) sum += bytes[lane];
  return sum;
}

INLINE u8x32 activities_of(u8x32 magnitudes) {
  u8 padded[kStepCodes + 2] = {magnitudes[0]};
  store(padded + 1, magnitudes);
  padded[kStepCodes + 1] = padded[kStepCodes];
  return (load<u8x32>(padded) + load<u8x32>(padded + 2)) + (magnitudes + magnitudes);
}

class ContextFinder {
 public:
  explicit ContextFinder(const Contexts& contexts) : contexts_(contexts) {}

  INLINE u8x32 of(const u8* activities, const Contexts::Lags& lags) const {
    return collect_bytes([&](int lane) {
      const auto at = [&](int k) { return activities[lane - lags.of[k]]; };
      return contexts_.of(at(0), at(1), at(2), at(3));
    });
  }

 private:
  Contexts contexts_;
};

#endif

// A byte for each point of a brick, with room before it for the margin.
class Activities {
 public:
  explicit Activities(Workspace& workspace)
      : first_(workspace.take<u8>(Contexts::kLongestLag + kBrickValues) + Contexts::kLongestLag) {}

  INLINE u8* at(int point) const { return first_ + point; }

  void fill_margin(const Contexts& contexts) const {
    const int reach = contexts.lags(0).of[3];
    std::memset(first_ - reach, contexts.margin, reach);
  }

 private:
  u8* const first_;
};

}  // namespace spline::ISA
