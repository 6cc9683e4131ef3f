// Packs the chosen lanes of a vector together.
#pragma once

#include <array>

#include "common/simd.h"

namespace flexnet {

#if defined(__AVX2__) && !defined(__AVX512F__)
// For each choice among lanes of kWords words: the words to take, a byte for each.
template <int kWords>
inline constexpr auto kCompressions = [] {
  std::array<uint64_t, 1 << 8 / kWords> table{};
  for (size_t bits = 0; bits < table.size(); ++bits) {
    for (int word = 7; word >= 0; --word) {
      if (bits >> word / kWords & 1) table[bits] = table[bits] << 8 | word;
    }
  }
  return table;
}();
#endif

// The lanes whose bit is set in `chosen` come first. The others are left undefined.
template <class V>
FLEXNET_INLINE V compressed_lanes(V values, unsigned chosen) {
  constexpr int kWords = sizeof(values[0]) / 4;
#if defined(__AVX512F__)
  if constexpr (kWords == 1) return (V)_mm512_maskz_compress_ps(chosen, (__m512)values);
  return (V)_mm512_maskz_compress_pd(chosen, (__m512d)values);
#elif defined(__AVX2__)
  const uint64_t words = kCompressions<kWords>[chosen & ((1 << 8 / kWords) - 1)];
  return (V)_mm256_permutevar8x32_ps((__m256)values,
                                     _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(words)));
#else
  V packed = values;
  for (int lane = 0, count = 0; lane < kVectorBytes / 4 / kWords; ++lane) {
    packed[count] = values[lane], count += chosen >> lane & 1;
  }
  return packed;
#endif
}

// Appends the chosen ones of `count` <= W values and returns the new end. It may write `count`
// values, which is safe wherever the target does not run ahead of the source.
template <int W, class E>
FLEXNET_INLINE E* append_chosen(E* target, const E* source, unsigned chosen, int count) {
#if defined(__AVX2__)
  if constexpr (W * sizeof(E) == kVectorBytes) {
    if (count == W) {
      store(target, compressed_lanes(load(source), chosen));
      return target + __builtin_popcount(chosen & ((1u << W) - 1));
    }
  }
#endif
  for (int lane = 0; lane < count; ++lane) {
    std::memmove(target, source + lane, sizeof(E));
    target += chosen >> lane & 1;
  }
  return target;
}

}  // namespace flexnet
