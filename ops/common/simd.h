// Compiler vector types at the width of the instruction set that this file is compiled for.
#pragma once

#include <cstring>
#include <new>
#include <utility>
#include <vector>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "common/array.h"

#define FLEXNET_INLINE inline __attribute__((always_inline))
#define FLEXNET_INLINED __attribute__((always_inline))  // after a lambda's parameters
#define FLEXNET_UNROLL _Pragma("GCC unroll 16")

namespace flexnet {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kVectorRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kVectorRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kVectorRegisters = 32;
#else
constexpr int kVectorBytes = 16, kVectorRegisters = 16;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N = kLanes<T>>
using Vec = typename VectorOf<T, N>::type;

// An integer as wide as T: what a comparison of two Vec<T> holds in each lane.
template <class T>
using LaneInt = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class T, int N = kLanes<T>>
FLEXNET_INLINE Vec<T, N> splat(T value) {
  return value - Vec<T, N>{};
}

template <class T, int N = kLanes<T>>
FLEXNET_INLINE Vec<T, N> load(const T* source) {
  Vec<T, N> value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T, class V>
FLEXNET_INLINE void store(T* target, V value) {
  std::memcpy(target, &value, sizeof value);
}

// Reads `count` <= kLanes values; the other lanes are zero.
template <class T>
FLEXNET_INLINE Vec<T> load_some(const T* source, int count) {
#if defined(__AVX512F__)
  return (Vec<T>)_mm512_maskz_loadu_epi32((1u << count * (sizeof(T) / 4)) - 1, source);
#elif defined(__AVX2__)
  const Vec<int32_t> wanted = Vec<int32_t>{0, 1, 2, 3, 4, 5, 6, 7} < int(count * sizeof(T) / 4);
  return (Vec<T>)_mm256_maskload_ps(reinterpret_cast<const float*>(source), (__m256i)wanted);
#else
  Vec<T> value{};
  for (int lane = 0; lane < count; ++lane) value[lane] = source[lane];
  return value;
#endif
}

template <class T>
FLEXNET_INLINE void store_some(T* target, Vec<T> value, int count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(target, (1u << count * (sizeof(T) / 4)) - 1, (__m512i)value);
#else
  if (count == kLanes<T>) return store(target, value);
  // By halves: a masked store is slow on some of these processors.
  const T* lanes = reinterpret_cast<const T*>(&value);
  FLEXNET_UNROLL for (int part = kLanes<T> / 2; part; part /= 2) {
    if (count & part) std::memcpy(target, lanes, part * sizeof(T)), target += part, lanes += part;
  }
#endif
}

// Asks for `count` values in the second-level cache. They need not exist.
template <class T>
FLEXNET_INLINE void prefetch(const T* values, int64_t count) {
  for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(values + i, 0, 2);
}

// Bit i is set where a[i] < b[i], or a[i] <= b[i]. NaN compares false.
template <bool kOrEqual, class V>
FLEXNET_INLINE unsigned compare_bits(V a, V b) {
  constexpr bool kFloat = sizeof(a[0]) == 4;
#if defined(__AVX512F__)
  constexpr int kTest = kOrEqual ? _CMP_LE_OQ : _CMP_LT_OQ;
  if constexpr (kFloat) return _mm512_cmp_ps_mask((__m512)a, (__m512)b, kTest);
  return _mm512_cmp_pd_mask((__m512d)a, (__m512d)b, kTest);
#else
  const auto mask = kOrEqual ? a <= b : a < b;
#if defined(__AVX2__)
  return kFloat ? _mm256_movemask_ps((__m256)mask) : _mm256_movemask_pd((__m256d)mask);
#elif defined(__SSE2__)
  return kFloat ? _mm_movemask_ps((__m128)mask) : _mm_movemask_pd((__m128d)mask);
#elif defined(__aarch64__)
  return kFloat ? vaddvq_u32((uint32x4_t)mask & uint32x4_t{1, 2, 4, 8})
                : vaddvq_u64((uint64x2_t)mask & uint64x2_t{1, 2});
#else
  unsigned bits = 0;
  for (int lane = 0; lane < (kFloat ? 4 : 2); ++lane) bits |= (mask[lane] & 1) << lane;
  return bits;
#endif
#endif
}
template <class V>
FLEXNET_INLINE unsigned below(V a, V b) {
  return compare_bits<false>(a, b);
}
template <class V>
FLEXNET_INLINE unsigned at_most(V a, V b) {
  return compare_bits<true>(a, b);
}

// Folds the lanes with `combine`, by halves.
template <class T, int N = kLanes<T>, class Combine>
FLEXNET_INLINE T fold(Vec<T, N> value, Combine combine) {
  if constexpr (N == 2) {
    return combine(T(value[0]), T(value[1]));
  } else {
    Vec<T, N / 2> halves[2];
    std::memcpy(halves, &value, sizeof value);
    return fold<T, N / 2>(combine(halves[0], halves[1]), combine);
  }
}

// Lane i of the result is lane `Pick::lane(i)` of `a` followed by `b`.
template <class Pick, class V, size_t... I>
FLEXNET_INLINE V picked(V a, V b, std::index_sequence<I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::lane(I)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pick::lane(I)...});
#endif
}
template <class Pick, class V>
FLEXNET_INLINE V picked(V a, V b) {
  return picked<Pick>(a, b, std::make_index_sequence<sizeof(V) / sizeof(a[0])>{});
}

// Blocks of kBlock lanes, from `a` and `b` in turn: the even blocks of each, or else the odd ones.
template <int N, int kBlock, bool kOdd>
struct Alternate {
  static constexpr int lane(int i) { return (i & kBlock ? N + i - kBlock : i) + kOdd * kBlock; }
};

// Transposes N vectors of N lanes.
template <int N, int kBlock = 1, class V>
FLEXNET_INLINE void transpose(V (&rows)[N]) {
  FLEXNET_UNROLL for (int i = 0; i < N; ++i) {
    if (i & kBlock) continue;
    const V a = rows[i], b = rows[i + kBlock];
    rows[i] = picked<Alternate<N, kBlock, false>>(a, b);
    rows[i + kBlock] = picked<Alternate<N, kBlock, true>>(a, b);
  }
  if constexpr (2 * kBlock < N) transpose<N, 2 * kBlock>(rows);
}

// Calls `body(Int<vectors>, first_channel, lanes)` over [0, channels) in blocks of up to kMost
// vectors. `lanes` is a compile-time kLanes, except in a last, partial vector.
template <class T, int kMost, class Body>
FLEXNET_INLINE void channel_blocks(int64_t channels, Body body) {
  constexpr int W = kLanes<T>;
  int64_t c = 0;
  for (; c + kMost * W <= channels; c += kMost * W) body(Int<kMost>{}, c, Int<W>{});
  if constexpr (kMost > 2) {
    if (c + 3 * W <= channels) body(Int<3>{}, c, Int<W>{}), c += 3 * W;
    if (c + 2 * W <= channels) body(Int<2>{}, c, Int<W>{}), c += 2 * W;
  }
  if (c + W <= channels) body(Int<1>{}, c, Int<W>{}), c += W;
  if (c < channels) body(Int<1>{}, c, int(channels - c));
}
template <class T, int N>
FLEXNET_INLINE Vec<T> load_some(const T* source, Int<N>) {
  return load(source);
}
template <class T, int N>
FLEXNET_INLINE void store_some(T* target, Vec<T> value, Int<N>) {
  store(target, value);
}

template <class T>
struct CacheLineAllocator {
  using value_type = T;
  CacheLineAllocator() = default;
  template <class U>
  CacheLineAllocator(const CacheLineAllocator<U>&) {}
  T* allocate(size_t n) { return static_cast<T*>(::operator new(n * sizeof(T), kAlignment)); }
  void deallocate(T* memory, size_t) { ::operator delete(memory, kAlignment); }
  bool operator==(const CacheLineAllocator&) const { return true; }
  bool operator!=(const CacheLineAllocator&) const { return false; }
  static constexpr std::align_val_t kAlignment{64};
};

// Zeroed working memory of one thread.
template <class T>
using Buffer = std::vector<T, CacheLineAllocator<T>>;

}  // namespace flexnet
