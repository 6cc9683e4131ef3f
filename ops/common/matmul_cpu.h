// A small matrix product for operands that fit in cache.
#pragma once

#include "common/simd.h"

namespace flexnet {

// c (m, n) = or += a (m, depth) times b (depth, n), plus any `bias` (n). `a` has any strides.
template <class T, bool kAdd>
struct Product {
  static constexpr int W = kLanes<T>;
  static constexpr int kVectors = kVectorRegisters / 8;
  const T* a;
  int64_t a_row, a_depth;
  const T* b;
  int64_t b_row;
  T* c;
  int64_t c_row, depth;
  const T* bias = nullptr;
  bool rectify = false;
  int64_t ahead = 0;  // the rows of `a` and `c` this much further on are fetched meanwhile

  template <int R, int V, class Lanes>
  FLEXNET_INLINE void block(int64_t row, int64_t column, Lanes lanes) const {
    Vec<T> sums[R][V];
    FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
      const Vec<T> start = bias ? load_some(bias + column + v * W, lanes) : Vec<T>{};
      FLEXNET_UNROLL for (int r = 0; r < R; ++r) sums[r][v] = start;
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
    const Vec<T> least = splat(rectify ? T(0) : -T(__builtin_inf()));
    T* target = c + row * c_row + column;
    const int64_t step = c_row;
    FLEXNET_UNROLL for (int r = 0; r < R; ++r, target += step) {
      FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
        if constexpr (kAdd) sums[r][v] += load_some(target + v * W, lanes);
        store_some(target + v * W, greater(least, sums[r][v]), lanes);
      }
    }
  }

  template <int V, class Lanes>
  __attribute__((noinline)) void columns(int64_t m, int64_t column, Lanes lanes) const {
    constexpr int kRows = V == 1   ? 8
                          : V == 5 ? 4
                                   : 6;  // enough sums to hide a multiply-add's latency
    int64_t row = 0;
    for (; row + kRows <= m; row += kRows) {
      if (ahead && column == 0) {
        prefetch(a + (row + ahead) * a_row, kRows * a_row);
        prefetch(c + (row + ahead) * c_row, kRows * c_row);
      }
      block<kRows, V>(row, column, lanes);
    }
    for (; row + 2 <= m; row += 2) block<2, V>(row, column, lanes);
    if (row < m) block<1, V>(row, column, lanes);
  }

  void run(int64_t m, int64_t n) const {
    if constexpr (kVectors == 4) {  // a last vector on its own would wait for its loads
      if (n == 5 * W) return columns<5>(m, 0, Int<W>{});
    }
    channel_blocks<T, kVectors>(n, [&](auto vectors, int64_t column, auto lanes) {
      columns<decltype(vectors)::value>(m, column, lanes);
    });
  }
};

}  // namespace flexnet
