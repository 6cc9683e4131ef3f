// Gradients of neighbour distances.
#include "common/parallel.h"
#include "knn/knn.h"
#include "knn/layout.h"

namespace flexnet {
namespace {

template <class T, class Index>
struct Backward {
  const T *points, *queries, *grad;
  const Index* indices;
  const int32_t* counts;
  int64_t k;
  int dims, norm;
  T *grad_points, *grad_queries;

  // Axes [axis, axis + kAxes) of the queries [begin, end), whose indices count from `base`.
  template <int kAxes>
  void run(int64_t begin, int64_t end, int64_t base, int axis) const {
    for (int64_t m = begin; m < end; ++m) {
      T query[kAxes], total[kAxes] = {};
      for (int d = 0; d < kAxes; ++d) query[d] = queries[m * dims + axis + d];
      for (int64_t edge = m * k, last = edge + counts[m]; edge < last; ++edge) {
        const int64_t at = (base + indices[edge]) * dims + axis;
        const T weight = grad[edge];
        for (int d = 0; d < kAxes; ++d) {
          const T pull = weight * axis_slope(query[d] - points[at + d], norm);
          total[d] += pull;
          if (grad_points) grad_points[at + d] -= pull;
        }
      }
      if (!grad_queries) continue;
      for (int d = 0; d < kAxes; ++d) grad_queries[m * dims + axis + d] = total[d];
    }
  }
};

}  // namespace

void knn_backward(Context context, In points, In offsets, In queries, In query_offsets, In indices,
                  In counts, In grad, int norm, Out grad_points, Out grad_queries) {
  const int64_t *starts = offsets.as<int64_t>(), *query_starts = query_offsets.as<int64_t>();
  const int dims = int(points.shape[1]);
  auto run = [&](auto zero, auto index) {
    using T = decltype(zero);
    using Index = decltype(index);
    const Backward<T, Index> backward{
        points.as<T>(),       queries.as<T>(),     grad.as<T>(), indices.as<Index>(),
        counts.as<int32_t>(), indices.shape[1],    dims,         norm,
        grad_points.as<T>(),  grad_queries.as<T>()};
    // A cloud is one thread's: its scatter needs no atomics and always adds in the same order.
    parallel_for(context, offsets.shape[0] - 1, 1, [&](int64_t cloud, int64_t) {
      const int64_t base = sizeof(Index) == 8 ? starts[cloud] : 0;
      const int64_t begin = query_starts[cloud], end = query_starts[cloud + 1];
      int axis = 0;
      for (; axis + 16 <= dims; axis += 16) backward.template run<16>(begin, end, base, axis);
      for (; axis + 3 <= dims; axis += 3) backward.template run<3>(begin, end, base, axis);
      for (; axis < dims; ++axis) backward.template run<1>(begin, end, base, axis);
    });
  };
  with_float(points, [&](auto zero) {
    indices.dtype == DType::i32 ? run(zero, int32_t{}) : run(zero, int64_t{});
  });
}

}  // namespace flexnet
