// A small matrix product for operands that are already in cache.
#pragma once

#include "common/simd.h"

namespace flexnet {

// c (m, n) = or += a (m, depth) times b (depth, n). `a` has any strides.
template <class T, bool kAdd>
struct Product {
  static constexpr int W = kLanes<T>;
  static constexpr int kRows = 6, kVectors = kVectorRegisters / 8;
  const T* a;
  int64_t a_row, a_depth;
  const T* b;
  int64_t b_row;
  T* c;
  int64_t c_row, depth;

  template <int R, int V, class Lanes>
  __attribute__((noinline)) void block(int64_t row, int64_t column, Lanes lanes) const {
    Vec<T> sums[R][V];
    FLEXNET_UNROLL for (int r = 0; r < R; ++r) {
      FLEXNET_UNROLL for (int v = 0; v < V; ++v) sums[r][v] = Vec<T>{};
    }
    const T *left = a + row * a_row, *right = b + column;
    for (int64_t i = 0; i < depth; ++i, left += a_depth, right += b_row) {
      Vec<T> values[V];
      FLEXNET_UNROLL for (int v = 0; v < V; ++v) values[v] = load_some(right + v * W, lanes);
      FLEXNET_UNROLL for (int r = 0; r < R; ++r) {
        const Vec<T> factor = splat(left[r * a_row]);
        FLEXNET_UNROLL for (int v = 0; v < V; ++v) sums[r][v] += factor * values[v];
      }
    }
    FLEXNET_UNROLL for (int r = 0; r < R; ++r) {
      T* target = c + (row + r) * c_row + column;
      FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
        if constexpr (kAdd) sums[r][v] += load_some(target + v * W, lanes);
        store_some(target + v * W, sums[r][v], lanes);
      }
    }
  }

  void run(int64_t m, int64_t n) const {
    channel_blocks<T, kVectors>(n, [&](auto vectors, int64_t column, auto lanes) {
      constexpr int V = decltype(vectors)::value;
      int64_t row = 0;
      for (; row + kRows <= m; row += kRows) block<kRows, V>(row, column, lanes);
      for (; row + 2 <= m; row += 2) block<2, V>(row, column, lanes);
      if (row < m) block<1, V>(row, column, lanes);
    });
  }
};

}  // namespace flexnet
