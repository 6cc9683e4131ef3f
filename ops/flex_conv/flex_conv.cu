// A thread gathers the moments of one row and one 16-byte pack of channels, in registers.
#include "common/launch.cuh"
#include "flex_conv/flex_conv.h"
#include "flex_conv/inputs.h"

namespace flexnet {
namespace {

constexpr int kTogether = 4;  // neighbours whose loads are in flight at once

template <class T, int N>
struct Moments : MomentInputs<T> {
  using Inputs = MomentInputs<T>;
  using Inputs::features, Inputs::positions, Inputs::centers, Inputs::graph, Inputs::channels,
      Inputs::dims;
  using Inputs::Inputs;

  // A pass gathers three axes and the plain sum. Which moment its sum d is, or -1 for none.
  __device__ int moment_of(int axis, int d) const {
    return d == 3 ? (axis == 0 ? dims : -1) : axis + d < dims ? axis + d : -1;
  }

  __device__ __forceinline__ void gather(int64_t row, int64_t channel, int axis,
                                         Pack<T, N> (&sums)[4]) const {
    T origin[3];
#pragma unroll
    for (int d = 0; d < 4; ++d) sums[d] = {};
#pragma unroll
    for (int d = 0; d < 3; ++d) origin[d] = centers[row * dims + lesser(axis + d, dims - 1)];
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; edge += kTogether) {
      int32_t sources[kTogether];
      Pack<T, N> values[kTogether] = {};
      T points[kTogether][3];
#pragma unroll
      for (int e = 0; e < kTogether; ++e)
        sources[e] = edge + e < end ? graph.indices[edge + e] : -1;
#pragma unroll
      for (int e = 0; e < kTogether; ++e) graph.has(sources[e]);  // before any of them is read
#pragma unroll
      for (int e = 0; e < kTogether; ++e) {
        const int64_t j = sources[e];
        if (j >= 0) values[e] = Pack<T, N>::load(features + j * channels + channel);
#pragma unroll
        for (int d = 0; d < 3; ++d) {
          points[e][d] = j >= 0 ? positions[j * dims + lesser(axis + d, dims - 1)] : T(0);
        }
      }
#pragma unroll
      for (int e = 0; e < kTogether; ++e) {
#pragma unroll
        for (int d = 0; d < 3; ++d) {
          const T offset = sources[e] >= 0 ? points[e][d] - origin[d] : T(0);
          for (int i = 0; i < N; ++i) sums[d][i] += offset * values[e][i];
        }
        for (int i = 0; i < N; ++i) sums[3][i] += values[e][i];
      }
    }
  }
};

template <class T, int N>
struct StoreMoments {
  Moments<T, N> moments;
  int64_t first_row;
  T* out;

  __device__ void operator()(int64_t item) const {
    const int64_t channels = moments.channels, row = item * N / channels;
    const int64_t channel = item * N - row * channels;
    for (int axis = 0; axis < moments.dims; axis += 3) {
      Pack<T, N> sums[4];
      moments.gather(first_row + row, channel, axis, sums);
#pragma unroll
      for (int d = 0; d < 4; ++d) {
        const int p = moments.moment_of(axis, d);
        if (p >= 0) sums[d].store(out + (row * (moments.dims + 1) + p) * channels + channel);
      }
    }
  }
};

constexpr int kThreads = 256;

// A block takes a part of the rows and `across` packs of channels; its other threads go down.
template <class T, int N>
__global__ void __launch_bounds__(kThreads, 2)
    depthwise_kernel(const Moments<T, N> moments, int64_t parts, int across, const T* weights,
                     T* out, const T* partner, T* partials) {
  using Values = Pack<T, N>;
  const int64_t channels = moments.channels, tiles = ceil_div(channels, across * N);
  const int64_t part_rows = ceil_div(moments.rows, parts);
  const int down = kThreads / across;
  FLEXNET_EACH_BLOCK(block, parts * tiles) {
    const int64_t part = block / tiles,
                  channel = (block % tiles * across + threadIdx.x % across) * N;
    const int64_t end = channel < channels ? lesser(moments.rows, (part + 1) * part_rows) : 0;
    for (int axis = 0; axis < moments.dims; axis += 3) {
      Values totals[4] = {};
      for (int64_t row = part * part_rows + threadIdx.x / across; row < end; row += down) {
        const int64_t at = row * channels + channel;
        Values sums[4], result = out && axis ? Values::load(out + at) : Values{};
        const Values other = partner ? Values::load(partner + at) : Values{};
        moments.gather(row, channel, axis, sums);
#pragma unroll
        for (int d = 0; d < 4; ++d) {
          const int p = moments.moment_of(axis, d);
          if (p < 0) continue;
          const Values weight = Values::load(weights + p * channels + channel);
          for (int i = 0; i < N; ++i)
            result[i] += weight[i] * sums[d][i], totals[d][i] += other[i] * sums[d][i];
        }
        if (out) result.store(out + at);
      }
      if (!partials) continue;
      Values* staged = shared_memory<Values>();
      __syncthreads();  // the last sums have been read
#pragma unroll
      for (int d = 0; d < 4; ++d) staged[d * kThreads + threadIdx.x] = totals[d];
      __syncthreads();
      const int d = threadIdx.x / across;
      if (d >= 4 || channel >= channels || moments.moment_of(axis, d) < 0) continue;
      Values total{};
      for (int from = threadIdx.x % across; from < kThreads; from += across) {
        for (int i = 0; i < N; ++i) total[i] += staged[d * kThreads + from][i];
      }
      total.store(partials + (part * (moments.dims + 1) + moments.moment_of(axis, d)) * channels +
                  channel);
    }
  }
}

}  // namespace

void flex_moments(Context context, In features, In positions, In centers, In indices, In starts,
                  int64_t first_row, Out moments) {
  with_packs(features, features.shape[1], {&features, &moments}, [&](auto zero, auto width) {
    using T = decltype(zero);
    constexpr int N = decltype(width)::value;
    for_each(context, moments.shape[0] * features.shape[1] / N,
             StoreMoments<T, N>{
                 {features, positions, centers, indices, starts}, first_row, moments.as<T>()});
  });
}

void flex_depthwise(Context context, In features, In positions, In centers, In indices, In starts,
                    In weights, Out out, In partner, Out partials) {
  const int64_t channels = features.shape[1];
  with_packs(features, channels, {&features, &weights, &out, &partner, &partials},
             [&](auto zero, auto width) {
               using T = decltype(zero);
               constexpr int N = decltype(width)::value;
               const Moments<T, N> moments(features, positions, centers, indices, starts);
               int across = 1;
               while (across < kWarp && across * N < channels) across *= 2;
               const int64_t parts =
                   partials ? partials.shape[0] : ceil_div(moments.rows, kThreads / across);
               launch<depthwise_kernel<T, N>>(
                   context, parts * ceil_div(channels, across * N), kThreads,
                   partials ? 4 * kThreads * sizeof(Pack<T, N>) : 0, moments, parts, across,
                   weights.as<T>(), out.as<T>(), partner.as<T>(), partials.as<T>());
             });
}

}  // namespace flexnet
