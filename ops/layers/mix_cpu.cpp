#include "common/parallel.h"
#include "layers/layers.h"
#include "layers/neighbors_cpu.h"
#include "pooling/rows_cpu.h"

namespace flexnet {
namespace {

// The sum over p of theta[p] moments[p], where `theta` starts at the vector's channel.
template <class T, int V, class Lanes>
FLEXNET_INLINE Vec<T> along_axes(const Vec<T> (&moments)[4][V], int v, const T* theta,
                                 int64_t channels, Lanes lanes) {
  return moments[0][v] * load_some(theta, lanes) +
         moments[1][v] * load_some(theta + channels, lanes) +
         moments[2][v] * load_some(theta + 2 * channels, lanes);
}

template <class T>
struct Mix {
  static constexpr int W = kLanes<T>;
  const T *own, *theta, *bias;
  int64_t channels;

  template <int V, class Lanes>
  FLEXNET_INLINE void forward(const Neighbors<T>& near, int64_t row, int64_t c, Lanes lanes, T* out,
                              int32_t* argmax) const {
    Vec<T> sums[4][V], results[V], best[V];
    Rows<T> from[V];
    near.moments(own + c, channels, lanes, sums, [](int, int, Vec<T>) {});
    FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
      results[v] = along_axes(sums, v, theta + c + v * W, channels, lanes) +
                   sums[3][v] * load_some(bias + c + v * W, lanes);
      best[v] = near.first(own + c + v * W, channels, lanes);
      from[v] = splat(LaneInt<T>(near.count ? near.rows[0] : -1));
    }
    // A NaN need not win here: the convolution has carried it into the result.
    for (int i = 1; i < near.count; ++i) {
      const int32_t j = near.rows[i];
      FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
        const Vec<T> value = load_some(own + j * channels + c + v * W, lanes);
        from[v] = value > best[v] ? splat(LaneInt<T>(j)) : from[v];
        best[v] = greater(value, best[v]);
      }
    }
    FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
      const int64_t at = row * channels + c + v * W;
      store_some(out + at, results[v] + (best[v] - load_some(own + at, lanes)), lanes);
      store_rows<T>(argmax + at, from[v], lanes);
    }
  }

  // Offsets point the other way on the reversed graph, so theta's terms change sign.
  template <int V, class Lanes>
  FLEXNET_INLINE void backward(const Neighbors<T>& near, int64_t row, int64_t c, Lanes lanes,
                               const T* grad, const int32_t* argmax, T* out, T* totals) const {
    Vec<T> sums[4][V], results[V] = {};
    near.moments(grad + c, channels, lanes, sums, [&](int i, int v, Vec<T> value) {
      const int32_t m = near.rows[i];
      const LaneInt<T> winner = i && m == near.rows[i - 1] ? -2 : row;  // listed twice, it won once
      const auto won = load_rows<T>(argmax + m * channels + c + v * W, lanes) == winner;
      results[v] += won ? value : Vec<T>{};
    });
    FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
      const int64_t channel = c + v * W, at = row * channels + channel;
      results[v] += sums[3][v] * load_some(bias + channel, lanes) -
                    along_axes(sums, v, theta + channel, channels, lanes) -
                    load_some(grad + at, lanes);
      const Vec<T> value = load_some(own + at, lanes);
      FLEXNET_UNROLL for (int p = 0; p < 4; ++p) {
        T* total = totals + p * channels + channel;
        store_some(total, load_some(total, lanes) + (p < 3 ? -value : value) * sums[p][v], lanes);
      }
    }
    FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
      store_some(out + row * channels + c + v * W, results[v], lanes);
    }
  }
};

}  // namespace

void flex_mix(Context context, In rows, In positions, In table, In theta, In bias, Out out,
              Out argmax) {
  with_float(rows, [&](auto zero) {
    using T = decltype(zero);
    parallel_for(context, rows.shape[0], 256, [&](int64_t begin, int64_t end) {
      const Mix<T> mix{rows.as<T>(), theta.as<T>(), bias.as<T>(), rows.shape[1]};
      Neighbors<T> near(Graph(table, Array{}, rows.shape[0]), positions.as<T>());
      T* results = out.as<T>();
      int32_t* winners = argmax.as<int32_t>();
      for (int64_t row = begin; row < end; ++row) {
        near.list(row);
        channel_blocks<T, Neighbors<T>::kVectors>(
            mix.channels, [&](auto vectors, int64_t c, auto lanes) FLEXNET_INLINED {
              mix.template forward<vectors.value>(near, row, c, lanes, results, winners);
            });
      }
    });
  });
}

void flex_mix_backward(Context context, In grad, In rows, In positions, In argmax, In indices,
                       In starts, In theta, In bias, Out grad_rows, Out partials) {
  with_float(rows, [&](auto zero) {
    using T = decltype(zero);
    each_part(context, rows.shape[0], partials, [&](int64_t part, int64_t begin, int64_t end) {
      const Mix<T> mix{rows.as<T>(), theta.as<T>(), bias.as<T>(), rows.shape[1]};
      Neighbors<T> near(Graph(indices, starts, rows.shape[0]), positions.as<T>());
      T *results = grad_rows.as<T>(), *totals = partials.as<T>() + part * 4 * mix.channels;
      const T* grads = grad.as<T>();
      const int32_t* winners = argmax.as<int32_t>();
      for (int64_t row = begin; row < end; ++row) {
        near.list(row);
        channel_blocks<T, Neighbors<T>::kVectors>(
            mix.channels, [&](auto vectors, int64_t c, auto lanes) FLEXNET_INLINED {
              mix.template backward<vectors.value>(near, row, c, lanes, grads, winners, results,
                                                   totals);
            });
      }
    });
  });
}

}  // namespace flexnet
