// A stage of inference. A tile of rows stays in the first-level cache from start to end.
#include <algorithm>

#include "common/matmul_cpu.h"
#include "common/parallel.h"
#include "layers/layers.h"
#include "layers/neighbors_cpu.h"

namespace flexnet {
namespace {

constexpr int64_t kTileRows = 48;

// target (count, O) = or += rows (count, I) through `weights` (I + 1, O). It `streams` if one of
// the two has not been touched yet.
template <bool kAdd, class T>
void through(In weights, const T* rows, int64_t count, T* target, bool rectify, bool streams) {
  const int64_t inputs = weights.shape[0] - 1, outputs = weights.shape[1];
  const T *matrix = weights.as<T>(), *bias = matrix + inputs * outputs;
  const Product<T, kAdd> product{rows,
                                 inputs,
                                 1,
                                 matrix,
                                 outputs,
                                 target,
                                 outputs,
                                 inputs,
                                 bias,
                                 rectify,
                                 streams * kTileRows};
  product.run(count, outputs);
}

// Each writes to `tile` the sum of `base`, unless that is null, and what it gathers.
template <class T>
struct Gathers {
  static constexpr int W = kLanes<T>;
  const T *source, *mixing;
  Graph graph;
  int64_t channels;

  // One neighbour for each row, as on the way up.
  void copies(int64_t first, int64_t count, int64_t rows, const T* base, T* tile) const {
    const Gathers own = *this;  // a local copy cannot be aliased by the stores
    for (int64_t r = 0; r < count; ++r, tile += own.channels) {
      const int32_t j = own.graph.indices[first + r];
      const int32_t later = own.graph.indices[lesser(first + r + kTileRows, rows - 1)];
      if (own.graph.has(later)) prefetch(own.source + later * own.channels, own.channels);
      if (base) prefetch(base + (r + kTileRows) * own.channels, own.channels);
      channel_blocks<T, 1>(own.channels, [&](auto, int64_t c, auto lanes) FLEXNET_INLINED {
        Vec<T> sum = base ? load_some(base + r * own.channels + c, lanes) : Vec<T>{};
        if (own.graph.has(j)) sum += load_some(own.source + j * own.channels + c, lanes);
        store_some(tile + c, sum, lanes);
      });
    }
  }

  void maxima(int64_t first, int64_t count, int64_t rows, const T* base, T* tile) const {
    if (!graph.starts && graph.width == 1) return copies(first, count, rows, base, tile);
    const int64_t last_edge = graph.begin(rows) - 1;
    for (int64_t r = 0; r < count; ++r) {
      int64_t begin = graph.begin(first + r);
      const int64_t end = graph.end(first + r);
      for (int64_t edge = begin; edge < end; ++edge) {
        const int32_t later = graph.indices[lesser(edge + kTileRows, last_edge)];
        if (graph.has(later)) prefetch(source + later * channels, channels);
      }
      while (begin < end && !graph.has(graph.indices[begin])) ++begin;
      channel_blocks<T, 4>(channels, [&](auto vectors, int64_t c, auto lanes) FLEXNET_INLINED {
        Vec<T> best[vectors] = {};
        for (int64_t edge = begin; edge < end; ++edge) {
          const int32_t j = graph.indices[edge];
          if (!graph.has(j)) continue;
          FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
            const Vec<T> value = load_some(source + j * channels + c + v * W, lanes);
            best[v] = edge == begin ? value : value != value ? value : greater(value, best[v]);
          }
        }
        FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
          const int64_t at = r * channels + c + v * W;
          store_some(tile + at, base ? best[v] + load_some(base + at, lanes) : best[v], lanes);
        }
      });
    }
  }

  void mix(Neighbors<T>& near, int64_t first, int64_t count, int64_t rows, const T* base,
           T* tile) const {
    const Gathers own = *this;  // a local copy cannot be aliased by the stores
    for (int64_t r = 0; r < count; ++r) {
      near.list(first + r);
      // Neighbours mostly lie in the same column of the scan, or in one that came before.
      prefetch(own.source + (first + r + 12 * kTileRows) * own.channels, own.channels);
      if (base) prefetch(base + (r + kTileRows) * own.channels, own.channels);
      near.fetch(lesser(first + r + 8, rows - 1), own.source, own.channels);
      channel_blocks<T, Neighbors<T>::kVectors>(own.channels, [&](auto vectors, int64_t c,
                                                                  auto lanes) FLEXNET_INLINED {
        Vec<T> sums[4][vectors], best[vectors];
        FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
          best[v] = near.first(own.source + c + v * W, own.channels, lanes);
        }
        near.moments(own.source + c, own.channels, lanes, sums,
                     [&](int, int v, Vec<T> value) { best[v] = greater(value, best[v]); });
        FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
          const int64_t channel = c + v * W, at = r * own.channels + channel;
          auto weight = [&](int p) {
            return load_some(own.mixing + p * own.channels + channel, lanes);
          };
          const Vec<T> rise = best[v] - load_some(own.source + first * own.channels + at, lanes);
          Vec<T> result = weight(5) + weight(4) * rise;
          FLEXNET_UNROLL for (int p = 0; p < 4; ++p) result += weight(p) * sums[p][v];
          store_some(tile + at, base ? result + load_some(base + at, lanes) : result, lanes);
        }
      });
    }
  }
};

}  // namespace

void fused_stage(Context context, In base, In inputs, In entry, In source, In indices, In starts,
                 In positions, In mixing, In guide, In first, In second, bool rectify, In exit,
                 Out out, Out next) {
  const int64_t rows = (out ? out : next).shape[0];
  const int64_t channels = out ? out.shape[1] : exit.shape[0] - 1;
  with_float(out ? out : next, [&](auto zero) {
    using T = decltype(zero);
    const Gathers<T> gathers{source.as<T>(), mixing.as<T>(),
                             Graph(indices, starts, source.shape[0]), channels};
    const int64_t tiles = std::clamp<int64_t>(rows / (8 * context.threads * kTileRows), 1, 128);
    parallel_for(context, rows, tiles * kTileRows, [&](int64_t begin, int64_t end) {
      Buffer<T> spare(out ? 0 : kTileRows * channels), hidden(kTileRows * first.shape[1]);
      Neighbors<T> near(gathers.graph, positions.as<T>());
      for (int64_t row = begin; row < end; row += kTileRows) {
        const int64_t count = lesser(kTileRows, end - row);
        auto part = [&](In array) { return array.as<T>() + (array ? row * array.shape[1] : 0); };
        T* tile = out ? part(out) : spare.data();
        if (mixing) {
          gathers.mix(near, row, count, rows, part(base), tile);
        } else if (source) {
          gathers.maxima(row, count, rows, part(base), tile);
        } else if (base && tile != part(base)) {
          std::copy_n(part(base), count * channels, tile);
        }
        if (entry) {
          (base || source ? through<true, T> : through<false, T>)(entry, part(inputs), count, tile,
                                                                  rectify && !first, true);
        }
        if (first) {
          through<false, T>(first, guide ? part(guide) : tile, count, hidden.data(), true,
                            bool(guide));
          through<true, T>(second, hidden.data(), count, tile, rectify, false);
        }
        if (rectify && !entry && !first) {
          for (int64_t i = 0; i < count * channels; ++i) tile[i] = greater(T(0), tile[i]);
        }
        if (next) through<false, T>(exit, tile, count, part(next), false, true);
      }
    });
  });
}

}  // namespace flexnet
