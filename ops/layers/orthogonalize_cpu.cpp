// Each matrix stays in one core's cache through all of its iterations.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/matmul_cpu.h"
#include "common/parallel.h"
#include "layers/layers.h"

namespace flexnet {
namespace {

template <class T>
void transpose_into(const T* source, int64_t rows, int64_t columns, T* target) {
  constexpr int W = kLanes<T>;
  const int64_t whole_rows = rows / W * W, whole_columns = columns / W * W;
  for (int64_t r = 0; r < whole_rows; r += W) {
    for (int64_t c = 0; c < whole_columns; c += W) {
      Vec<T> square[W];
      FLEXNET_UNROLL for (int i = 0; i < W; ++i) square[i] = load(source + (r + i) * columns + c);
      transpose(square);
      FLEXNET_UNROLL for (int i = 0; i < W; ++i) store(target + (c + i) * rows + r, square[i]);
    }
  }
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = r < whole_rows ? whole_columns : 0; c < columns; ++c) {
      target[c * rows + r] = source[r * columns + c];
    }
  }
}

// gram (n, n) = the transpose of x (depth, n), times x. Only its upper half is multiplied out.
template <class T>
void gram_of(const T* x, int64_t depth, int64_t n, T* gram) {
  constexpr int64_t kBand = kLanes<T> * Product<T, false>::kVectors;
  for (int64_t c = 0; c < n; c += kBand) {
    const int64_t end = lesser(n, c + kBand);
    Product<T, false>{x, 1, n, x + c, n, gram + c, n, depth}.run(end, end - c);
    for (int64_t row = c; row < end; ++row) {
      for (int64_t column = 0; column < c; ++column)
        gram[row * n + column] = gram[column * n + row];
    }
  }
}

template <class T>
void iterate(T* values, int64_t rows, int64_t columns, const T* quintic, int iterations) {
  const int64_t size = rows * columns, n = lesser(rows, columns), tall = greater(rows, columns);
  Buffer<T> x(values, values + size), next(size), gram(n * n), factor(n * n);
  if (rows < columns) transpose_into(values, rows, columns, x.data());
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int64_t i = 0; i < size; ++i) squares += double(values[i]) * values[i];
  const T inverse = T(1 / greater(1e-7, std::sqrt(squares)));
  for (T& value : x) value *= inverse;
  const T a = quintic[0], b = quintic[1], c = quintic[2];
  for (int iteration = 0; iteration < iterations; ++iteration, x.swap(next)) {
    gram_of(x.data(), tall, n, gram.data());
    gram_of(gram.data(), n, n, factor.data());
    for (int64_t i = 0; i < n * n; ++i) factor[i] = b * gram[i] + c * factor[i];
    for (int64_t i = 0; i < n; ++i) factor[i * n + i] += a;
    Product<T, false>{x.data(), n, 1, factor.data(), n, next.data(), n, n}.run(tall, n);
  }
  if (rows < columns) return transpose_into(x.data(), columns, rows, values);
  std::copy(x.begin(), x.end(), values);
}

}  // namespace

void orthogonalize(Context context, In sides, In quintic, int iterations, Out values) {
  const int64_t count = sides.shape[0], *shapes = sides.as<int64_t>();
  std::vector<int64_t> starts(count + 1), order(count);
  for (int64_t i = 0; i < count; ++i) starts[i + 1] = starts[i] + shapes[2 * i] * shapes[2 * i + 1];
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {  // so that threads end together
    return starts[i + 1] - starts[i] > starts[j + 1] - starts[j];
  });
  with_float(values, [&](auto zero) {
    using T = decltype(zero);
    parallel_for(context, count, 1, [&](int64_t place, int64_t) {
      const int64_t i = order[place];
      iterate(values.as<T>() + starts[i], shapes[2 * i], shapes[2 * i + 1], quintic.as<T>(),
              iterations);
    });
  });
}

}  // namespace flexnet
