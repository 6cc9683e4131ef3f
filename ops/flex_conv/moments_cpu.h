// Gathers one row's moments in registers.
#pragma once

#include "common/simd.h"
#include "flex_conv/inputs.h"

namespace flexnet {

template <class T>
struct Moments : MomentInputs<T> {
  static constexpr int W = kLanes<T>;
  using Inputs = MomentInputs<T>;
  using Inputs::features, Inputs::positions, Inputs::centers, Inputs::graph, Inputs::channels,
      Inputs::rows, Inputs::dims;
  using Inputs::Inputs;

  // Calls `take(p, channel, vector, lanes)` for every moment of the row, with p = 0 first.
  template <class Take>
  FLEXNET_INLINE void gather(int64_t row, Take take) const {
    const int64_t begin = graph.begin(row), end = graph.end(row);
    const T* center = centers + row * dims;
    // Three axes and the plain sum at a time; a last, short group repeats its last axis.
    for (int axis = 0; axis < dims; axis += 3) {
      const int axes[3] = {axis, lesser(axis + 1, dims - 1), lesser(axis + 2, dims - 1)};
      const Vec<T> origin[3] = {splat(center[axes[0]]), splat(center[axes[1]]),
                                splat(center[axes[2]])};
      auto block = [&](auto vectors, int64_t channel, auto lanes) __attribute__((always_inline)) {
        Vec<T> sums[4][vectors];
        FLEXNET_UNROLL for (int i = 0; i < 4 * vectors.value; ++i) sums[i % 4][i / 4] = Vec<T>{};
        for (int64_t edge = begin; edge < end; ++edge) {
          const int64_t j = graph.indices[edge];
          if (!graph.has(j)) continue;
          Vec<T> offset[3];
          FLEXNET_UNROLL for (int d = 0; d < 3; ++d) {
            offset[d] = positions[j * dims + axes[d]] - origin[d];
          }
          FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
            const Vec<T> value = load_some(features + j * channels + channel + v * W, lanes);
            FLEXNET_UNROLL for (int d = 0; d < 3; ++d) sums[d][v] += offset[d] * value;
            sums[3][v] += value;
          }
        }
        FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
          FLEXNET_UNROLL for (int d = 0; d < 3; ++d) {
            if (axis + d < dims) take(axis + d, channel + v * W, sums[d][v], lanes);
          }
          if (axis == 0) take(dims, channel + v * W, sums[3][v], lanes);
        }
      };
      channel_blocks<T, kVectorRegisters / 8>(channels, block);
    }
  }

  // Asks for a later row's neighbours early, which pays when they are scattered over memory.
  FLEXNET_INLINE void prefetch(int64_t row) const {
    if (row >= rows) return;
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; ++edge) {
      const int64_t j = graph.indices[edge];
      if (!graph.has(j)) continue;
      __builtin_prefetch(positions + j * dims);
      for (int64_t c = 0; c < channels; c += 64 / sizeof(T)) {
        __builtin_prefetch(features + j * channels + c);
      }
    }
  }

  // Where rows come out of order: asks for one's list, and for where a still later one's begins.
  FLEXNET_INLINE void prefetch_edges(int64_t row, int64_t later) const {
    if (graph.starts) __builtin_prefetch(graph.starts + later);
    __builtin_prefetch(centers + row * dims);
    __builtin_prefetch(graph.indices + graph.begin(row));
    __builtin_prefetch(graph.indices + graph.end(row));
  }

  // Whether the neighbours of these rows seem to lie too far apart to be found in cache.
  bool scattered(int64_t first_row, int64_t last_row) const {
    const int64_t begin = graph.begin(first_row), end = lesser(graph.begin(last_row), begin + 64);
    const int64_t far = (256 << 10) / (sizeof(T) * greater<int64_t>(channels, 1));
    int jumps = 0;
    for (int64_t edge = begin + 1; edge < end; ++edge) {
      const int64_t step = int64_t(graph.indices[edge]) - graph.indices[edge - 1];
      jumps += step > far || step < -far;
    }
    return jumps > 16;
  }
};

}  // namespace flexnet
