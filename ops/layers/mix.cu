// A thread per row and pack of channels, as in pooling/pooling.cu.
#include "common/graph.h"
#include "common/launch.cuh"
#include "layers/layers.h"

namespace flexnet {
namespace {

template <class T, int N>
struct Mix {
  using Values = Pack<T, N>;
  Graph graph;
  int64_t channels;
  const T *own, *positions, *theta, *bias;
  T* out;
  int32_t* argmax;

  __device__ void operator()(int64_t item) const {
    const int64_t row = item * N / channels, channel = item * N - row * channels;
    const Values constant = Values::load(bias + channel), x = Values::load(theta + channel),
                 y = Values::load(theta + channels + channel),
                 z = Values::load(theta + 2 * channels + channel);
    const T* center = positions + 3 * row;
    Values sum{}, best{};
    Pack<int32_t, N> from;
    for (int i = 0; i < N; ++i) from[i] = -1;
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; ++edge) {
      const int32_t j = graph.indices[edge];
      if (!graph.has(j)) continue;
      const T* point = positions + 3 * int64_t(j);
      const T dx = point[0] - center[0], dy = point[1] - center[1], dz = point[2] - center[2];
      const Values value = Values::load(own + j * channels + channel);
      for (int i = 0; i < N; ++i) {
        sum[i] += value[i] * (constant[i] + dx * x[i] + dy * y[i] + dz * z[i]);
        if (from[i] < 0 || value[i] > best[i]) best[i] = value[i], from[i] = j;
      }
    }
    const Values value = Values::load(own + item * N);
    for (int i = 0; i < N; ++i) sum[i] += best[i] - value[i];
    sum.store(out + item * N);
    from.store(argmax + item * N);
  }
};

template <class T, int N>
struct MaximumGradient {
  using Values = Pack<T, N>;
  Graph graph;
  int64_t channels;
  const T* grad;
  const int32_t* argmax;
  T* out;

  __device__ void operator()(int64_t item) const {
    const int64_t row = item * N / channels, channel = item * N - row * channels;
    Values sum = Values::load(out + item * N);
    const Values own = Values::load(grad + item * N);
    for (int i = 0; i < N; ++i) sum[i] -= own[i];
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; ++edge) {
      const int32_t m = graph.indices[edge];
      if (!graph.has(m) || graph.repeats(row, edge)) continue;  // listed twice, it won only once
      const auto from = Pack<int32_t, N>::load(argmax + m * channels + channel);
      const Values value = Values::load(grad + m * channels + channel);
      for (int i = 0; i < N; ++i) sum[i] += from[i] == row ? value[i] : T(0);
    }
    sum.store(out + item * N);
  }
};

}  // namespace

void flex_mix(Context context, In rows, In positions, In table, In theta, In bias, Out out,
              Out argmax) {
  const int64_t count = rows.shape[0], channels = rows.shape[1];
  with_packs(rows, channels, {&rows, &theta, &bias, &out, &argmax}, [&](auto zero, auto width) {
    using T = decltype(zero);
    constexpr int N = decltype(width)::value;
    for_each(context, count * channels / N,
             Mix<T, N>{Graph(table, Array{}, count), channels, rows.as<T>(), positions.as<T>(),
                       theta.as<T>(), bias.as<T>(), out.as<T>(), argmax.as<int32_t>()});
  });
}

void flex_mix_maximum_backward(Context context, In grad, In argmax, In indices, In starts,
                               Out grad_rows) {
  const int64_t count = grad.shape[0], channels = grad.shape[1];
  with_packs(grad, channels, {&grad, &argmax, &grad_rows}, [&](auto zero, auto width) {
    using T = decltype(zero);
    constexpr int N = decltype(width)::value;
    for_each(context, count * channels / N,
             MaximumGradient<T, N>{Graph(indices, starts, count), channels, grad.as<T>(),
                                   argmax.as<int32_t>(), grad_rows.as<T>()});
  });
}

}  // namespace flexnet
