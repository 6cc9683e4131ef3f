// Gradients of neighbour distances, with atomics, or as a gather that repeats bit for bit.
#include "common/graph.h"
#include "common/launch.cuh"
#include "knn/knn.h"
#include "knn/layout.h"

namespace flexnet {
namespace {

template <class T>
struct DistanceGradient {
  const T *own, *other, *grad;
  Graph graph;
  int dims, norm;
  T* result;

  __device__ void operator()(int64_t at) const {
    const int64_t row = at / dims, axis = at % dims;
    T total = 0;
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; ++edge) {
      const int64_t j = graph.indices[edge];
      if (graph.has(j)) total += grad[edge] * axis_slope(own[at] - other[j * dims + axis], norm);
    }
    result[at] = total;
  }
};

template <class T>
struct ScatteredGradient {
  const T *queries, *points, *grad;
  const int32_t *narrow_indices, *counts;
  const int64_t* wide_indices;
  int64_t query_rows, rows, k;  // the first two in each cloud
  int dims, norm;
  T *grad_queries, *grad_points;

  __device__ void operator()(int64_t at) const {
    const int64_t row = at / dims, first = row / query_rows * rows * dims + at % dims;
    const int32_t count = counts[row];
    FLEXNET_REQUIRE(0 <= count && count <= k, "`counts` changed between search and backward");
    T total = 0;
    for (int64_t edge = row * k; edge < row * k + count; ++edge) {
      const int64_t j = narrow_indices ? narrow_indices[edge] : wide_indices[edge];
      FLEXNET_REQUIRE(0 <= j && j < rows, "`indices` changed between search and backward");
      const T pull = grad[edge] * axis_slope(queries[at] - points[first + j * dims], norm);
      if (grad_points) atomicAdd(grad_points + first + j * dims, -pull);
      total += pull;
    }
    if (grad_queries) grad_queries[at] = total;
  }
};

}  // namespace

void knn_backward_scatter(Context context, In queries, In points, In indices, In counts, In grad,
                          int norm, Out grad_queries, Out grad_points) {
  with_float(queries, [&](auto zero) {
    using T = decltype(zero);
    const bool is_narrow = indices.dtype == DType::i32;
    for_each(context, queries.shape[0] * queries.shape[1] * queries.shape[2],
             ScatteredGradient<T>{queries.as<T>(), points.as<T>(), grad.as<T>(),
                                  is_narrow ? indices.as<int32_t>() : nullptr, counts.as<int32_t>(),
                                  is_narrow ? nullptr : indices.as<int64_t>(), queries.shape[1],
                                  points.shape[1], indices.shape[2], int(queries.shape[2]), norm,
                                  grad_queries.as<T>(), grad_points.as<T>()});
  });
}

void knn_backward_gather(Context context, In own, In other, In indices, In starts, In grad,
                         int norm, Out grad_own) {
  with_float(own, [&](auto zero) {
    using T = decltype(zero);
    const Graph graph(indices, starts, other.shape[0]);
    for_each(context, own.shape[0] * own.shape[1],
             DistanceGradient<T>{own.as<T>(), other.as<T>(), grad.as<T>(), graph, int(own.shape[1]),
                                 norm, grad_own.as<T>()});
  });
}

}  // namespace flexnet
