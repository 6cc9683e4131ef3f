// One row's neighbours in 3-D, listed once for all of its channels.
#pragma once

#include "common/graph.h"
#include "common/simd.h"

namespace flexnet {

template <class T>
class Neighbors {
  static constexpr int W = kLanes<T>;
  Graph graph;
  const T* positions;
  Buffer<Vec<T, 4>> offsets;

  FLEXNET_INLINE Vec<T, 4> position(int64_t row) const {
    const T* at = positions + 3 * row;
    return row + 1 < graph.sources ? load<T, 4>(at) : Vec<T, 4>{at[0], at[1], at[2], 0};
  }

 public:
  // With five or six sums for each, this many vectors of channels fill the registers.
  static constexpr int kVectors = kVectorRegisters / 8;
  std::vector<int32_t> rows;
  int count = 0;

  Neighbors(Graph graph, const T* positions) : graph(graph), positions(positions) {}

  FLEXNET_INLINE void list(int64_t row) {
    const int64_t begin = graph.begin(row), end = graph.end(row);
    if (int64_t(rows.size()) < end - begin) rows.resize(end - begin), offsets.resize(end - begin);
    const Vec<T, 4> center = position(row);
    Vec<T, 4>* offset = offsets.data();
    int32_t* found = rows.data();
    int n = 0;
    for (int64_t edge = begin; edge < end; ++edge) {
      const int32_t j = graph.indices[edge];
      if (graph.has(j)) offset[n] = position(j) - center, found[n++] = j;
    }
    count = n;
  }

  // Asks for the farthest neighbours of a row that is to come, which are the least likely to have
  // been read for another.
  FLEXNET_INLINE void fetch(int64_t row, const T* features, int64_t channels) const {
    const int64_t end = graph.end(row);
    for (int64_t edge = greater(graph.begin(row), end - 3); edge < end; ++edge) {
      const int32_t j = graph.indices[edge];
      if (!graph.has(j)) continue;
      prefetch(features + j * channels, channels), __builtin_prefetch(positions + 3 * j);
    }
  }

  // The moments of flex_conv/flex_conv.h, for V vectors from `features` on. Calls
  // `visit(neighbour, v, value)` with each value that it reads.
  template <int V, class Lanes, class Visit>
  FLEXNET_INLINE void moments(const T* features, int64_t channels, Lanes lanes,
                              Vec<T> (&sums)[4][V], Visit visit) const {
    FLEXNET_UNROLL for (int i = 0; i < 4 * V; ++i) sums[i % 4][i / 4] = Vec<T>{};
    const T* offset = reinterpret_cast<const T*>(offsets.data());
    for (int i = 0; i < count; ++i, offset += 4) {
      const T* values = features + rows[i] * channels;
      const Vec<T> x = splat(offset[0]), y = splat(offset[1]), z = splat(offset[2]);
      FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
        const Vec<T> value = load_some(values + v * W, lanes);
        sums[0][v] += x * value, sums[1][v] += y * value, sums[2][v] += z * value;
        sums[3][v] += value;
        visit(i, v, value);
      }
    }
  }

  // Where a maximum starts: the first neighbour's values, or 0 without any.
  template <class Lanes>
  FLEXNET_INLINE Vec<T> first(const T* features, int64_t channels, Lanes lanes) const {
    return count ? load_some(features + rows[0] * channels, lanes) : Vec<T>{};
  }
};

}  // namespace flexnet
