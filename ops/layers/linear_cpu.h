// A linear layer that is being trained, for a tile of rows at a time.
#pragma once

#include <algorithm>
#include <memory>

#include "common/matmul_cpu.h"
#include "common/parallel.h"

namespace flexnet {

constexpr int64_t kLinearRows = 48;  // in a tile

// `weights` is (O, I). Without them there is no layer.
template <class T>
struct Linear {
  const T *weights, *bias;
  int64_t outputs, inputs;
  Buffer<T> transposed;

  Linear(In weights, In bias)
      : weights(weights.as<T>()),
        bias(bias.as<T>()),
        outputs(weights.shape[0]),
        inputs(weights.shape[1]) {}

  explicit operator bool() const { return weights; }

  void prepare_forward() {
    transposed.resize(inputs * outputs);
    for (int64_t block = 0; block < outputs; block += 8) {
      for (int64_t i = 0; i < inputs; ++i) {
        for (int64_t o = block; o < lesser(outputs, block + 8); ++o) {
          transposed[i * outputs + o] = weights[o * inputs + i];
        }
      }
    }
  }

  void forward(const T* rows, int64_t count, bool rectify, T* out) const {
    Product<T, false>{rows,    inputs, 1,    transposed.data(), outputs,    out,
                      outputs, inputs, bias, rectify,           kLinearRows}
        .run(count, outputs);
  }

  // Sets or adds to `grad_rows`.
  template <bool kAdd>
  void pass_back(const T* grads, int64_t count, T* grad_rows) const {
    Product<T, kAdd>{grads,  outputs, 1,       weights, inputs,     grad_rows,
                     inputs, outputs, nullptr, false,   kLinearRows}
        .run(count, inputs);
  }

  // The weights' gradient, and then the bias's.
  int64_t gradient_size() const { return outputs * (inputs + 1); }

  void add_gradient(const T* grads, const T* rows, int64_t count, T* sums) const {
    Product<T, true>{grads, 1, outputs, rows, inputs, sums, inputs, count}.run(outputs, inputs);
    if (!bias) return;
    const T one = 1;
    Product<T, true>{&one, 0, 0, grads, outputs, sums + outputs * inputs, outputs, count}.run(
        1, outputs);
  }
};

// The gradient before a ReLU that gave `results`. `passed` may be `grads`.
template <class T>
void pass_rectifier(const T* grads, const T* results, int64_t count, T* passed) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const T value = grads[i];
    passed[i] = results[i] <= 0 ? T(0) : value;
  }
}

// Sums over all rows that do not depend on scheduling: each part of the rows has its own.
template <class T>
class PartialSums {
  int64_t size, parts = 0;
  std::unique_ptr<T[]> sums;

 public:
  explicit PartialSums(int64_t size) : size(size) {}

  // Calls `body(begin, end, sums)`, which adds to the sums of those rows.
  template <class Body>
  void gather(Context context, int64_t rows, Body body) {
    // Enough parts to share out, yet few enough that adding them up costs little.
    const int64_t tiles = ceil_div(rows, kLinearRows);
    const int64_t wanted = std::clamp<int64_t>(tiles / 8, 4, 64);
    const int64_t grain = kLinearRows * greater<int64_t>(1, ceil_div(tiles, wanted));
    parts = ceil_div(rows, grain);
    sums.reset(new T[parts * size]);
    parallel_for(context, rows, grain, [&](int64_t begin, int64_t end) {
      T* own = sums.get() + begin / grain * size;
      std::fill_n(own, size, T(0));
      body(begin, end, own);
    });
  }

  // Fills `out`, unless it is absent, with the totals from the one numbered `first` on.
  void write(int64_t first, Out out) const {
    const int64_t count = out.shape[0] * greater<int64_t>(1, out.shape[1]);
    T* totals = out.as<T>();
    std::fill_n(totals, count, T(0));
    for (int64_t part = 0; part < parts; ++part) {
      const T* own = sums.get() + part * size + first;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) totals[i] += own[i];
    }
  }
};

}  // namespace flexnet
