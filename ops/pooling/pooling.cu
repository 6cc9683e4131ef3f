// A thread per row and pack of channels, so that neighbouring threads read neighbouring memory.
#include "common/graph.h"
#include "common/launch.cuh"
#include "pooling/geometry.h"
#include "pooling/pooling.h"

namespace flexnet {
namespace {

template <int N>
struct Edges {
  Graph graph;
  int64_t channels;

  // Calls `visit(edge, its source's place in an (N, C) array)` for the pack that is number `item`.
  template <class Visit>
  __device__ __forceinline__ void each(int64_t item, Visit visit) const {
    const int64_t row = item * N / channels, channel = item * N - row * channels;
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; ++edge) {
      const int32_t j = graph.indices[edge];
      if (graph.has(j)) visit(edge, j * channels + channel);
    }
  }
};

template <class T, int N>
struct MaxPool {
  Edges<N> edges;
  const T* features;
  T* out;
  int32_t* argmax;

  __device__ void operator()(int64_t item) const {
    Pack<T, N> best{};
    Pack<int32_t, N> from;
    for (int i = 0; i < N; ++i) from[i] = -1;
    edges.each(item, [&](int64_t edge, int64_t at) {
      const int32_t j = edges.graph.indices[edge];
      const auto value = Pack<T, N>::load(features + at);
      for (int i = 0; i < N; ++i) {
        if (from[i] < 0 || (!(value[i] <= best[i]) && best[i] == best[i]))
          best[i] = value[i], from[i] = j;
      }
    });
    best.store(out + item * N);
    if (argmax) from.store(argmax + item * N);
  }
};

template <class T, int N>
struct MaxPoolGradient {
  Edges<N> edges;
  const T* grad;
  const int32_t* argmax;
  T* out;

  __device__ void operator()(int64_t item) const {
    const int32_t row = int32_t(item * N / edges.channels);
    Pack<T, N> sum{};
    edges.each(item, [&](int64_t edge, int64_t at) {
      if (edges.graph.repeats(row, edge)) return;  // listed twice, it won only once
      const auto from = Pack<int32_t, N>::load(argmax + at);
      const auto value = Pack<T, N>::load(grad + at);
      for (int i = 0; i < N; ++i) sum[i] += from[i] == row ? value[i] : T(0);
    });
    sum.store(out + item * N);
  }
};

template <class T, int N>
struct SumPool {
  Edges<N> edges;
  const T* features;
  bool mean;
  T* out;

  __device__ void operator()(int64_t item) const {
    Pack<T, N> sum{};
    int64_t count = 0;
    edges.each(item, [&](int64_t, int64_t at) {
      const auto value = Pack<T, N>::load(features + at);
      for (int i = 0; i < N; ++i) sum[i] += value[i];
      ++count;
    });
    if (mean && count > 1) {
      for (int i = 0; i < N; ++i) sum[i] /= T(count);
    }
    sum.store(out + item * N);
  }
};

// Calls `run(T{}, Int<N>{}, edges, items)` for an op from `source` (N, C) to `out` (M, C).
template <class Run>
void with_edges(In source, In indices, In starts, In out, In argmax, Run run) {
  with_packs(source, out.shape[1], {&source, &out, &argmax}, [&](auto zero, auto width) {
    constexpr int N = decltype(width)::value;
    run(zero, width, Edges<N>{Graph(indices, starts, source.shape[0]), out.shape[1]},
        out.shape[0] * out.shape[1] / N);
  });
}

}  // namespace

void max_pool(Context context, In features, In indices, In starts, Out out, Out argmax) {
  with_edges(features, indices, starts, out, argmax,
             [&](auto zero, auto width, auto edges, int64_t items) {
               using T = decltype(zero);
               for_each(context, items,
                        MaxPool<T, decltype(width)::value>{edges, features.as<T>(), out.as<T>(),
                                                           argmax.as<int32_t>()});
             });
}

void max_pool_backward(Context context, In grad, In argmax, In indices, In starts,
                       Out grad_features) {
  with_edges(grad, indices, starts, grad_features, argmax,
             [&](auto zero, auto width, auto edges, int64_t items) {
               using T = decltype(zero);
               for_each(context, items,
                        MaxPoolGradient<T, decltype(width)::value>{
                            edges, grad.as<T>(), argmax.as<int32_t>(), grad_features.as<T>()});
             });
}

void sum_pool(Context context, In features, In indices, In starts, bool mean, Out out) {
  with_edges(features, indices, starts, out, Array{},
             [&](auto zero, auto width, auto edges, int64_t items) {
               using T = decltype(zero);
               for_each(
                   context, items,
                   SumPool<T, decltype(width)::value>{edges, features.as<T>(), mean, out.as<T>()});
             });
}

void local_geometry(Context context, In positions, In indices, Out out) {
  with_float(positions, [&](auto zero) {
    using T = decltype(zero);
    const Graph graph(indices, Array{}, positions.shape[0]);
    for_each(context, out.shape[0], LocalGeometry<T>{positions.as<T>(), graph, out.as<T>()});
  });
}

}  // namespace flexnet
