// Batch norm in two passes: one for the sums over all rows, and one that applies them.
#include <cmath>

#include "common/parallel.h"
#include "common/simd.h"
#include "layers/layers.h"

namespace flexnet {
namespace {

constexpr int64_t kPieceRows = 128;  // short enough to be summed in float32

// For each piece, the (2, C) sums of the pair `terms(its first row, row, channel, lanes)`.
template <class T, class Terms>
Buffer<T> piece_sums(Context context, int64_t rows, int64_t channels, Terms terms) {
  Buffer<T> sums(ceil_div(rows, kPieceRows) * 2 * channels);
  parallel_for(context, rows, 8 * kPieceRows, [&, terms](int64_t first, int64_t last) {
    for (int64_t begin = first; begin < last; begin += kPieceRows) {
      const int64_t end = lesser(last, begin + kPieceRows);
      T* own = sums.data() + begin / kPieceRows * 2 * channels;
      channel_blocks<T, 4>(channels, [&](auto vectors, int64_t c, auto lanes) FLEXNET_INLINED {
        Vec<T> totals[2][vectors] = {};
        for (int64_t row = begin; row < end; ++row) {
          FLEXNET_UNROLL for (int v = 0; v < vectors.value; ++v) {
            const auto [a, b] = terms(begin, row, c + v * kLanes<T>, lanes);
            totals[0][v] += a, totals[1][v] += b;
          }
        }
        FLEXNET_UNROLL for (int i = 0; i < 2 * vectors.value; ++i) {
          store_some(own + i % 2 * channels + c + i / 2 * kLanes<T>, totals[i % 2][i / 2], lanes);
        }
      });
    }
  });
  return sums;
}

// out = (rows - factors[0]) factors[1] + factors[2] + other factors[3], by channel.
template <class T>
void combine(Context context, In rows, In other, const Buffer<T>& factors, Out out) {
  const int64_t channels = rows.shape[1];
  parallel_for(context, rows.shape[0], 8 * kPieceRows, [&](int64_t begin, int64_t end) {
    const T *values = rows.as<T>(), *others = other.as<T>(), *by = factors.data();
    T* results = out.as<T>();
    const int64_t width = channels;
    for (int64_t at = begin * width; at < end * width; at += width) {
      channel_blocks<T, 1>(width, [&](auto, int64_t c, auto lanes) FLEXNET_INLINED {
        auto factor = [&](int i) { return load_some(by + i * width + c, lanes); };
        Vec<T> result = (load_some(values + at + c, lanes) - factor(0)) * factor(1) + factor(2);
        if (others) result += load_some(others + at + c, lanes) * factor(3);
        store_some(results + at + c, result, lanes);
      });
    }
  });
}

template <class T>
struct Pair {
  Vec<T> first, second;
};

}  // namespace

void batch_norm(Context context, In rows, In base, In weight, In bias, double eps, Out out,
                Out moments) {
  with_float(rows, [&](auto zero) {
    using T = decltype(zero);
    const int64_t count = rows.shape[0], channels = rows.shape[1];
    const T* values = rows.as<T>();
    // Each piece is measured from its first row, so that a large mean does not cancel the variance.
    const auto sums = piece_sums<T>(
        context, count, channels, [=](int64_t first, int64_t row, int64_t c, auto lanes) {
          const Vec<T> step = load_some(values + row * channels + c, lanes) -
                              load_some(values + first * channels + c, lanes);
          return Pair<T>{step, step * step};
        });
    std::vector<double> totals(channels), squares(channels);  // measured from the very first row
    for (int64_t first = 0; first < count; first += kPieceRows) {
      const T* own = sums.data() + first / kPieceRows * 2 * channels;
      const double n = double(lesser(kPieceRows, count - first));
      for (int64_t c = 0; c < channels; ++c) {
        const double shift = double(values[first * channels + c]) - values[c];
        totals[c] += own[c] + n * shift;
        squares[c] += own[channels + c] + shift * (2 * own[c] + n * shift);
      }
    }
    Buffer<T> factors(4 * channels, 1);
    for (int64_t c = 0; c < channels; ++c) {
      const double shift = totals[c] / count;
      const double variance = greater(0.0, squares[c] / count - shift * shift);
      moments.as<T>()[c] = factors[c] = T(values[c] + shift);
      moments.as<T>()[channels + c] = T(variance);
      factors[channels + c] = T(weight.as<T>()[c] / std::sqrt(variance + eps));
      factors[2 * channels + c] = bias.as<T>()[c];
    }
    combine(context, rows, base, factors, out);
  });
}

void batch_norm_backward(Context context, In grad, In rows, In weight, In moments, double eps,
                         Out grad_rows, Out sums) {
  with_float(rows, [&](auto zero) {
    using T = decltype(zero);
    const int64_t count = rows.shape[0], channels = rows.shape[1];
    const T *values = rows.as<T>(), *grads = grad.as<T>(), *means = moments.as<T>();
    const auto pieces =
        piece_sums<T>(context, count, channels, [=](int64_t, int64_t row, int64_t c, auto lanes) {
          const int64_t at = row * channels + c;
          const Vec<T> each = load_some(grads + at, lanes);
          return Pair<T>{each * (load_some(values + at, lanes) - load_some(means + c, lanes)),
                         each};
        });
    std::vector<double> totals(2 * channels);
    for (size_t at = 0; at < pieces.size(); at += totals.size()) {
      for (size_t i = 0; i < totals.size(); ++i) totals[i] += pieces[at + i];
    }
    Buffer<T> factors(4 * channels);
    for (int64_t c = 0; c < channels; ++c) {
      const double inverse = 1 / std::sqrt(means[channels + c] + eps);
      const double scale = weight.as<T>()[c] * inverse;
      sums.as<T>()[c] = T(totals[c] * inverse);
      sums.as<T>()[channels + c] = T(totals[channels + c]);
      factors[c] = means[c];
      factors[channels + c] = T(-scale * inverse * inverse * totals[c] / count);
      factors[2 * channels + c] = T(-scale * totals[channels + c] / count);
      factors[3 * channels + c] = T(scale);
    }
    combine(context, rows, grad, factors, grad_rows);
  });
}

}  // namespace flexnet
