// Gradients of neighbour distances, as a gather, which needs no atomics.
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

}  // namespace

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
