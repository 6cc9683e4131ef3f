#include "common/matmul_cpu.h"
#include "common/parallel.h"
#include "layers/layers.h"

namespace flexnet {
namespace {

constexpr int64_t kTileRows = 48;

}  // namespace

void linear(Context context, In rows, In weights, In bias, bool rectify, Out out) {
  with_float(rows, [&](auto zero) {
    using T = decltype(zero);
    const int64_t inputs = rows.shape[1], outputs = out.shape[1];
    parallel_for(context, rows.shape[0], 4 * kTileRows, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kTileRows) {
        const T* tile = rows.as<T>() + first * inputs;
        T* results = out.as<T>() + first * outputs;
        Product<T, false>{tile,   inputs,       1,       weights.as<T>(), outputs, results, outputs,
                          inputs, bias.as<T>(), rectify, kTileRows}
            .run(lesser(kTileRows, end - first), outputs);
      }
    });
  });
}

void linear_backward(Context context, In grad, In rows, In weights, In rectified, Out grad_rows,
                     Out partials, Out bias_partials) {
  with_float(rows, [&](auto zero) {
    using T = decltype(zero);
    const int64_t inputs = rows.shape[1], outputs = grad.shape[1];
    each_part(context, rows.shape[0], partials, [&](int64_t part, int64_t begin, int64_t end) {
      Buffer<T> passed(rectified ? kTileRows * outputs : 0);
      for (int64_t first = begin; first < end; first += kTileRows) {
        const int64_t count = lesser(kTileRows, end - first);
        const T* grads = grad.as<T>() + first * outputs;
        if (rectified) {
          const T* results = rectified.as<T>() + first * outputs;
          T* kept = passed.data();
#pragma omp simd
          for (int64_t i = 0; i < count * outputs; ++i) {
            const T value = grads[i];
            kept[i] = results[i] <= 0 ? T(0) : value;
          }
          grads = kept;
        }
        if (grad_rows) {
          T* results = grad_rows.as<T>() + first * inputs;
          Product<T, false>{grads,  outputs, 1,       weights.as<T>(), inputs,   results,
                            inputs, outputs, nullptr, false,           kTileRows}
              .run(count, inputs);
        }
        const T* tile = rows.as<T>() + first * inputs;
        T* sums = partials.as<T>() + part * outputs * inputs;
        Product<T, true>{grads, 1, outputs, tile, inputs, sums, inputs, count}.run(outputs, inputs);
        if (bias_partials) {
          const T one = 1;
          sums = bias_partials.as<T>() + part * outputs;
          Product<T, true>{&one, 0, 0, grads, outputs, sums, outputs, count}.run(1, outputs);
        }
      }
    });
  });
}

}  // namespace flexnet
