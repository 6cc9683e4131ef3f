#include "common/graph.h"
#include "common/parallel.h"
#include "common/simd.h"
#include "pooling/pooling.h"
#include "pooling/rows_cpu.h"

namespace flexnet {
namespace {

// Calls `block(row, begin_edge, end_edge, vectors, channel, lanes)` over an (M, C) output.
template <class T, class Block>
void each_block(Context context, Graph graph, In out, Block block) {
  const int64_t channels = out.shape[1];
  parallel_for(context, out.shape[0], 512, [=](int64_t first, int64_t last) {
    const Block own = block;  // a local copy cannot be aliased by the stores
    for (int64_t row = first; row < last; ++row) {
      const int64_t begin = graph.begin(row), end = graph.end(row);
      channel_blocks<T, 4>(channels, [&](auto vectors, int64_t channel, auto lanes) {
        own(row, begin, end, vectors, channel, lanes);
      });
    }
  });
}

template <class T, bool kArgmax>
void max_rows(Context context, In features, Graph graph, Out out, Out argmax) {
  constexpr int W = kLanes<T>;
  const T* values = features.as<T>();
  T* maxima = out.as<T>();
  int32_t* winners = argmax.as<int32_t>();
  const int64_t channels = out.shape[1];
  each_block<T>(context, graph, out,
                [=](int64_t row, int64_t edge, int64_t end, auto vectors, int64_t c, auto lanes) {
                  while (edge < end && !graph.has(graph.indices[edge])) ++edge;
                  const int64_t first = edge < end ? graph.indices[edge] : -1;
                  Vec<T> best[vectors];
                  Rows<T> from[vectors];
                  FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
                    best[v] = first < 0 ? Vec<T>{}
                                        : load_some(values + first * channels + c + v * W, lanes);
                    from[v] = splat(LaneInt<T>(first));
                  }
                  for (++edge; edge < end; ++edge) {
                    const int64_t j = graph.indices[edge];
                    if (!graph.has(j)) continue;
                    FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
                      const Vec<T> value = load_some(values + j * channels + c + v * W, lanes);
                      const auto wins = ~(value <= best[v]) & (best[v] == best[v]);
                      best[v] = wins ? value : best[v];
                      if (kArgmax) from[v] = wins ? splat(LaneInt<T>(j)) : from[v];
                    }
                  }
                  FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
                    const int64_t at = row * channels + c + v * W;
                    store_some(maxima + at, best[v], lanes);
                    if (kArgmax) store_rows<T>(winners + at, from[v], lanes);
                  }
                });
}

// For rows as narrow as coordinates, which would fill only part of a vector.
template <class T, int kChannels>
void sum_narrow_rows(Context context, const T* values, Graph graph, bool mean, Out out) {
  T* results = out.as<T>();
  for_each(context, out.shape[0], [=](int64_t row) {
    T sums[kChannels] = {};
    int64_t count = 0;
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; ++edge) {
      const int64_t j = graph.indices[edge];
      if (!graph.has(j)) continue;
      ++count;
      for (int c = 0; c < kChannels; ++c) sums[c] += values[j * kChannels + c];
    }
    const T divisor = T(greater<int64_t>(count, 1));
    for (int c = 0; c < kChannels; ++c) {
      results[row * kChannels + c] = mean ? sums[c] / divisor : sums[c];
    }
  });
}

}  // namespace

void max_pool(Context context, In features, In indices, In starts, Out out, Out argmax) {
  with_float(features, [&](auto zero) {
    using T = decltype(zero);
    const Graph graph(indices, starts, features.shape[0]);
    (argmax ? max_rows<T, true> : max_rows<T, false>)(context, features, graph, out, argmax);
  });
}

void max_pool_backward(Context context, In grad, In argmax, In indices, In starts,
                       Out grad_features) {
  with_float(grad, [&](auto zero) {
    using T = decltype(zero);
    const Graph graph(indices, starts, grad.shape[0]);
    const T* grads = grad.as<T>();
    const int32_t* winners = argmax.as<int32_t>();
    T* results = grad_features.as<T>();
    const int64_t channels = grad.shape[1];
    auto block = [=](int64_t row, int64_t edge, int64_t end, auto vectors, int64_t c, auto lanes) {
      Vec<T> sums[vectors] = {};
      for (; edge < end; ++edge) {
        const int64_t m = graph.indices[edge];
        if (!graph.has(m) || graph.repeats(row, edge)) continue;  // listed twice, it won only once
        FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
          const int64_t at = m * channels + c + v * kLanes<T>;
          const auto won = load_rows<T>(winners + at, lanes) == LaneInt<T>(row);
          sums[v] += won ? load_some(grads + at, lanes) : Vec<T>{};
        }
      }
      FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
        store_some(results + row * channels + c + v * kLanes<T>, sums[v], lanes);
      }
    };
    each_block<T>(context, graph, grad_features, block);
  });
}

void sum_pool(Context context, In features, In indices, In starts, bool mean, Out out) {
  with_float(features, [&](auto zero) {
    using T = decltype(zero);
    const Graph graph(indices, starts, features.shape[0]);
    const T* values = features.as<T>();
    T* results = out.as<T>();
    const int64_t channels = out.shape[1];
    if (channels == 2) return sum_narrow_rows<T, 2>(context, values, graph, mean, out);
    if (channels == 3) return sum_narrow_rows<T, 3>(context, values, graph, mean, out);
    auto block = [=](int64_t row, int64_t edge, int64_t end, auto vectors, int64_t c, auto lanes) {
      Vec<T> sums[vectors] = {};
      int64_t count = 0;
      for (; edge < end; ++edge) {
        const int64_t j = graph.indices[edge];
        if (!graph.has(j)) continue;
        ++count;
        FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
          sums[v] += load_some(values + j * channels + c + v * kLanes<T>, lanes);
        }
      }
      FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
        if (mean && count > 1) sums[v] /= T(count);
        store_some(results + row * channels + c + v * kLanes<T>, sums[v], lanes);
      }
    };
    each_block<T>(context, graph, out, block);
  });
}

}  // namespace flexnet
