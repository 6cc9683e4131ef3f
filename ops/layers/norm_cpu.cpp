// Batch norm in two passes: one for the sums over all rows, and one that applies them. The linear
// layers before it run inside those passes, on rows that are in the cache anyway.
#include <cmath>

#include "layers/layers.h"
#include "layers/linear_cpu.h"

namespace flexnet {
namespace {

constexpr int64_t kPieceRows = 2 * kLinearRows;  // short enough to be summed in float32

int64_t grain_for(Context context, int64_t rows) {
  return kPieceRows * std::clamp<int64_t>(rows / (4 * context.threads * kPieceRows), 1, 8);
}

// For each piece, the (2, C) sums of the pair `terms(its first row, row, channel, lanes)`.
// `prepare(begin, end)` comes first.
template <class T, class Prepare, class Terms>
Buffer<T> piece_sums(Context context, int64_t rows, int64_t channels, Prepare prepare,
                     Terms terms) {
  Buffer<T> sums(ceil_div(rows, kPieceRows) * 2 * channels);
  parallel_for(context, rows, grain_for(context, rows), [&, terms](int64_t first, int64_t last) {
    for (int64_t begin = first; begin < last; begin += kPieceRows) {
      const int64_t end = lesser(last, begin + kPieceRows);
      prepare(begin, end);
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

// results = (values - by[0]) by[1] + by[2] + others by[3], by channel. `others` may be null.
template <class T>
void combine(const T* values, const T* others, const T* by, int64_t count, int64_t width,
             T* results) {
  for (int64_t at = 0; at < count * width; at += width) {
    channel_blocks<T, 1>(width, [&](auto, int64_t c, auto lanes) FLEXNET_INLINED {
      auto factor = [&](int i) { return load_some(by + i * width + c, lanes); };
      Vec<T> result = (load_some(values + at + c, lanes) - factor(0)) * factor(1) + factor(2);
      if (others) result += load_some(others + at + c, lanes) * factor(3);
      store_some(results + at + c, result, lanes);
    });
  }
}

template <class T>
struct Pair {
  Vec<T> first, second;
};

// Null if the array is absent.
template <class T>
T* row_of(In array, int64_t row) {
  return array ? array.as<T>() + row * array.shape[1] : nullptr;
}

template <class T>
void combine_all(Context context, In rows, In other, const Buffer<T>& factors, Out out) {
  parallel_for(context, rows.shape[0], 8 * kPieceRows, [&](int64_t begin, int64_t end) {
    combine(row_of<T>(rows, begin), row_of<T>(other, begin), factors.data(), end - begin,
            rows.shape[1], row_of<T>(out, begin));
  });
}

// Writes the mean above the biased variance. `prepare(begin, end)` makes those of the `rows`.
template <class T, class Prepare>
void measure(Context context, In rows, Prepare prepare, T* moments) {
  const int64_t count = rows.shape[0], channels = rows.shape[1];
  const T* values = rows.as<T>();
  // Each piece is measured from its first row, so that a large mean does not cancel the variance.
  const auto sums = piece_sums<T>(
      context, count, channels, prepare, [=](int64_t first, int64_t row, int64_t c, auto lanes) {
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
  for (int64_t c = 0; c < channels; ++c) {
    const double shift = totals[c] / count;
    moments[c] = T(values[c] + shift);
    moments[channels + c] = T(greater(0.0, squares[c] / count - shift * shift));
  }
}

// Writes the gradients of the scale and the shift. With the factors that it returns, `combine`
// turns the `rows` and their `grad` into the gradient before the norm.
template <class T>
Buffer<T> norm_gradients(Context context, In grad, In rows, const T* scales, const T* moments,
                         double eps, T* grad_scale, T* grad_shift) {
  const int64_t count = rows.shape[0], channels = rows.shape[1];
  const T *values = rows.as<T>(), *grads = grad.as<T>();
  const auto pieces = piece_sums<T>(
      context, count, channels, [](int64_t, int64_t) {},
      [=](int64_t, int64_t row, int64_t c, auto lanes) {
        const int64_t at = row * channels + c;
        const Vec<T> each = load_some(grads + at, lanes);
        return Pair<T>{each * (load_some(values + at, lanes) - load_some(moments + c, lanes)),
                       each};
      });
  std::vector<double> totals(2 * channels);
  for (size_t at = 0; at < pieces.size(); at += totals.size()) {
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += pieces[at + i];
  }
  Buffer<T> factors(4 * channels);
  for (int64_t c = 0; c < channels; ++c) {
    const double inverse = 1 / std::sqrt(moments[channels + c] + eps);
    const double scale = scales[c] * inverse;
    grad_scale[c] = T(totals[c] * inverse), grad_shift[c] = T(totals[channels + c]);
    factors[c] = moments[c];
    factors[channels + c] = T(-scale * inverse * inverse * totals[c] / count);
    factors[2 * channels + c] = T(-scale * totals[channels + c] / count);
    factors[3 * channels + c] = T(scale);
  }
  return factors;
}

}  // namespace

void batch_norm(Context context, In inputs, In first, In first_bias, In second, In scale, In shift,
                In base, double eps, double momentum, Out running_mean, Out running_variance,
                Out hidden, Out unnormed, Out moments, Out out) {
  with_float(inputs, [&](auto zero) {
    using T = decltype(zero);
    In rows = second ? unnormed : inputs;
    const int64_t count = rows.shape[0], channels = rows.shape[1];
    Linear<T> inner(first, first_bias), outer(second, Array{});
    inner.prepare_forward(), outer.prepare_forward();
    auto through_layers = [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; outer && row < end; row += kLinearRows) {
        const int64_t n = lesser(kLinearRows, end - row);
        if (inner) inner.forward(row_of<T>(inputs, row), n, true, row_of<T>(hidden, row));
        outer.forward(row_of<T>(inner ? hidden : inputs, row), n, false, row_of<T>(rows, row));
      }
    };
    measure(context, rows, through_layers, moments.as<T>());
    Buffer<T> factors(4 * channels, 1);
    for (int64_t c = 0; c < channels; ++c) {
      const double mean = moments.as<T>()[c], variance = moments.as<T>()[channels + c];
      factors[c] = T(mean);
      factors[channels + c] = T(scale.as<T>()[c] / std::sqrt(variance + eps));
      factors[2 * channels + c] = shift.as<T>()[c];
      T &usual_mean = running_mean.as<T>()[c], &usual_variance = running_variance.as<T>()[c];
      usual_mean += T(momentum * (mean - usual_mean));
      usual_variance += T(momentum * (variance * count / (count - 1) - usual_variance));
    }
    combine_all(context, rows, base, factors, out);
  });
}

void batch_norm_backward(Context context, In grad, In inputs, In first, In first_bias, In second,
                         In scale, In hidden, In unnormed, In moments, double eps, bool is_residual,
                         Out grad_inputs, Out grad_first, Out grad_first_bias, Out grad_second,
                         Out grad_scale, Out grad_shift) {
  with_float(inputs, [&](auto zero) {
    using T = decltype(zero);
    In rows = second ? unnormed : inputs;
    const auto factors = norm_gradients(context, grad, rows, scale.as<T>(), moments.as<T>(), eps,
                                        grad_scale.as<T>(), grad_shift.as<T>());
    if (!second) {
      if (grad_inputs) combine_all(context, rows, grad, factors, grad_inputs);
      return;
    }
    const Linear<T> inner(first, first_bias), outer(second, Array{});
    const Linear<T>& entry = inner ? inner : outer;
    PartialSums<T> partials(outer.gradient_size() + inner.gradient_size());
    partials.gather(context, rows.shape[0], [&](int64_t begin, int64_t end, T* sums) {
      Buffer<T> of_rows(kLinearRows * outer.outputs), of_hidden(kLinearRows * inner.outputs);
      for (int64_t row = begin; row < end; row += kLinearRows) {
        const int64_t n = lesser(kLinearRows, end - row);
        const T *grads = row_of<T>(grad, row), *own_inputs = row_of<T>(inputs, row);
        const T* own_hidden = row_of<T>(hidden, row);
        combine(row_of<T>(rows, row), grads, factors.data(), n, outer.outputs, of_rows.data());
        outer.add_gradient(of_rows.data(), inner ? own_hidden : own_inputs, n, sums);
        if (inner) {
          outer.template pass_back<false>(of_rows.data(), n, of_hidden.data());
          pass_rectifier(of_hidden.data(), own_hidden, n * inner.outputs, of_hidden.data());
          inner.add_gradient(of_hidden.data(), own_inputs, n, sums + outer.gradient_size());
        }
        const T* passed = inner ? of_hidden.data() : of_rows.data();
        T* results = row_of<T>(grad_inputs, row);
        if (results && is_residual) {
          std::copy_n(grads, n * entry.inputs, results);
          entry.template pass_back<true>(passed, n, results);
        } else if (results) {
          entry.template pass_back<false>(passed, n, results);
        }
      }
    });
    partials.write(0, grad_second);
    partials.write(outer.gradient_size(), grad_first);
    partials.write(outer.gradient_size() + inner.outputs * inner.inputs, grad_first_bias);
  });
}

}  // namespace flexnet
