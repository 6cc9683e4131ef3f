// Sorting networks: fixed runs of min and max, which sort every lane of some vectors at once.
#pragma once

#include "common/simd.h"

namespace flexnet {

template <class V>
FLEXNET_INLINE void put_in_order(V& a, V& b) {
  const V low = lesser(a, b);
  b = greater(a, b), a = low;
}

// Sorts N values that rise and then fall. A list whose length is no power of two counts as the
// end of a longer one, which begins with minus infinity.
template <int N, int kStride = 32, class V>
FLEXNET_INLINE void sort_bitonic(V* values) {
  _Pragma("GCC unroll 64") for (int back = 0; back < N - kStride; ++back) {
    if (!(back & kStride)) put_in_order(values[N - 1 - back - kStride], values[N - 1 - back]);
  }
  if constexpr (kStride > 1) sort_bitonic<N, kStride / 2>(values);
}

// Batcher's odd-even merge of the two sorted halves of N values that lie kStep apart.
template <int N, int kStep, class V>
FLEXNET_INLINE void merge_halves(V* values) {
  if constexpr (N == 2) {
    put_in_order(values[0], values[kStep]);
  } else {
    merge_halves<N / 2, 2 * kStep>(values), merge_halves<N / 2, 2 * kStep>(values + kStep);
    FLEXNET_UNROLL for (int i = 1; i < N - 1; i += 2) {
      put_in_order(values[i * kStep], values[(i + 1) * kStep]);
    }
  }
}

// N is a power of two.
template <int N, class V>
FLEXNET_INLINE void sort_lanes(V* values) {
  if constexpr (N > 1) {
    sort_lanes<N / 2>(values), sort_lanes<N / 2>(values + N / 2);
    merge_halves<N, 1>(values);
  }
}

// Leaves the lowest kSize of the sorted `list` and of N `others` in the list, sorted.
template <int kSize, int N, class V>
FLEXNET_INLINE void keep_lowest(V* list, V* others) {
  V kept[kSize];
  sort_lanes<N>(others);
  _Pragma("GCC unroll 64") for (int i = 0; i < kSize; ++i) {
    kept[i] = kSize - 1 - i < N ? lesser(list[i], others[kSize - 1 - i]) : list[i];
  }
  sort_bitonic<kSize>(kept);
  _Pragma("GCC unroll 64") for (int i = 0; i < kSize; ++i) list[i] = kept[i];
}

}  // namespace flexnet
