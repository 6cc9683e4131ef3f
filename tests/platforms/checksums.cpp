// Prints a hash of each vectorised kernel's result, to compare platforms. Needs no Python.
#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "bilateral/bilateral.h"
#include "common/host.h"
#include "flex_conv/flex_conv.h"
#include "knn/knn.h"
#include "layers/layers.h"
#include "pooling/pooling.h"
#include "sampling/sampling.h"

using namespace flexnet;

template <class T>
struct Filled : Array {
  int64_t size = 1;

  // Random values below `top`.
  Filled(std::initializer_list<int64_t> sizes, double top = 0) {
    static uint32_t state = 1;
    std::copy(sizes.begin(), sizes.end(), shape);
    for (int64_t length : sizes) size *= length;
    dtype = dtype_of<T>, data = std::calloc(size, sizeof(T));
    for (int64_t i = 0; i < size; ++i)
      as<T>()[i] = T((state = state * 1664525 + 1013904223) / 4294967296. * top);
  }

  void print(const char* name) const {
    uint64_t hash = 0;
    for (size_t i = 0; i < size * sizeof(T); ++i)
      hash = hash * 131 + static_cast<uint8_t*>(data)[i];
    std::printf("%s %" PRIx64 "\n", name, hash);
    if (hash == 0) std::exit(1);
  }
};

template <class T>
void run() {
  const Context context{2, 0};
  const Array none;
  const int64_t n = 1003, nodes = 2 * (n / 16 + 1);
  Filled<T> points({n, 3}, 1), coords({3, n}), boxes({nodes, 6}), scratch({n}), distances({n, 9});
  Filled<int32_t> order({n}), firsts({nodes}), table({n, 9}), counts({n}), argmax({n, 19});
  Filled<int64_t> offsets({2}), wanted({1}, 500), starts({1}), picked({1, 500});
  offsets.as<int64_t>()[1] = n;
  knn_build(context, points, offsets, coords, order, boxes, firsts, scratch);
  knn_tree_search(context, coords, order, boxes, firsts, offsets, points, order, offsets, 2, 9,
                  distances, table, counts);
  distances.print("knn distances"), table.print("knn indices");
  farthest_points(context, Filled<T>({1, n, 3}, 1), wanted, starts, scratch, picked);
  picked.print("farthest points");

  Filled<T> features({n, 19}, 1), out({n, 19});
  flex_dense(context, features, points, points, table, none, Filled<T>({76, 19}, 1), out, none,
             none);
  out.print("flex_conv");
  flex_depthwise(context, features, points, points, table, none, Filled<T>({4, 19}, 1), out, none,
                 none);
  out.print("depthwise flex_conv");
  max_pool(context, features, table, none, out, argmax);
  argmax.print("max_pool");
  const Filled<T> theta({3, 19}, 1), bias({19}, 1);
  flex_mix(context, features, points, table, theta, bias, out, argmax);
  out.print("flex_mix");
  const Filled<T> weights({19, 19}, 1), biased({20, 19}, 1);
  linear(context, features, weights, none, true, out);
  out.print("linear");
  fused_stage(context, none, features, biased, none, none, none, none, none, none, biased, biased,
              true, none, out, none);
  out.print("fused_stage");

  Filled<T> grid({1, 3, 4, 5, 3, 4}, 1), guide({1, 9, 301}, 1), input({1, 9, 301, 3}, 1);
  Filled<T> sliced({1, 9, 301, 3}), grad_grid({1, 3, 4, 5, 3, 4});
  slice_apply(context, grid, guide, input, false, sliced);
  slice_apply_backward(context, grid, guide, input, sliced, false, true, grad_grid, none, none);
  sliced.print("slice"), grad_grid.print("slice gradient");
}

int main() {
  if (!cpu_supports("baseline")) return 1;
  run<float>(), run<double>();
  Filled<uint8_t> pixels({9, 301, 3}, 256), enhanced({9, 301, 3});
  Filled<float> grid({1, 3, 4, 5, 3, 4}, 0.4), units({7, 5}, 0.3);
  enhance_pixels({1, 0}, pixels, grid, units, -0.5, true, 0.7, 2, 1, Filled<float>({3, 20}, 0.1),
                 enhanced);
  enhanced.print("enhance_pixels");
}
