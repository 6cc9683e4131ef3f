// The tree: points in the order of curve.cu, leaves of one warp, and boxes fitted from the leaves
// up.
#include "common/launch.cuh"
#include "knn/knn.h"
#include "knn/layout.h"

namespace flexnet {
namespace {

template <class T>
struct Fit {
  const T* points;
  const int32_t* order;
  T *coords, *boxes;
  int32_t* firsts;
  Runs leaves;
  int64_t rows;
  int dims;
  int depth;  // of the inner nodes that operator() fits

  // The inner node that splits before `leaf`, if it lies at `depth`.
  __device__ void operator()(int64_t leaf) const {
    const int64_t cloud = leaves.cloud_of(leaf), base = 2 * leaves.first(cloud);
    const int32_t split = int32_t(leaf - leaves.first(cloud));
    Node node{0, int32_t(leaves.count(cloud))};
    if (split == 0 || split >= node.high) return;
    int level = 0;
    for (; node.middle() != split; ++level)
      node = split < node.middle() ? node.left() : node.right();
    if (level != depth) return;
    const int64_t own = base + node.id(), a = base + node.left().id(), b = base + node.right().id();
    for (int d = 0; d < 2 * dims; ++d) {
      const T left = boxes[a * 2 * dims + d], right = boxes[b * 2 * dims + d];
      boxes[own * 2 * dims + d] = d < dims ? lesser(left, right) : greater(left, right);
    }
    firsts[own] = lesser(firsts[a], firsts[b]);
  }
};

constexpr int kLeafThreads = 256;

template <class T>
__global__ void __launch_bounds__(kLeafThreads) fit_leaves_kernel(Fit<T> fit, int64_t blocks) {
  const int lane = threadIdx.x % kWarp, dims = fit.dims;
  FLEXNET_EACH_BLOCK(block, blocks) {
    const int64_t leaf = (block * kLeafThreads + threadIdx.x) / kWarp;
    const int64_t cloud = fit.leaves.cloud_of(leaf), begin = fit.leaves.first_row(cloud, leaf);
    const int64_t count = fit.leaves.offsets[cloud + 1] - begin;
    if (count <= 0) continue;
    const int32_t row = fit.order[begin + lesser<int64_t>(lane, count - 1)];
    const T* point = fit.points + int64_t(row) * dims;
    const bool finite = all_finite(point, dims);
    for (int d = 0; d < dims; ++d) {
      if (lane < count) fit.coords[d * fit.rows + begin + lane] = finite ? point[d] : T(NAN);
      T low = finite ? point[d] : T(INFINITY), high = finite ? point[d] : -T(INFINITY);
      for (int step = kWarp / 2; step; step /= 2) {
        low = lesser(low, __shfl_xor_sync(kAllLanes, low, step));
        high = greater(high, __shfl_xor_sync(kAllLanes, high, step));
      }
      if (lane < 2) fit.boxes[(4 * leaf + lane) * dims + d] = lane ? high : low;
    }
    int32_t first = finite ? row : kNoPoint;
    for (int step = kWarp / 2; step; step /= 2) {
      first = lesser(first, __shfl_xor_sync(kAllLanes, first, step));
    }
    if (lane == 0) fit.firsts[2 * leaf] = first;
  }
}

}  // namespace

void knn_fit_boxes(Context context, In points, In offsets, In order, Out coords, Out boxes,
                   Out firsts) {
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    Fit<T> fit{points.as<T>(),  order.as<int32_t>(),  coords.as<T>(),
               boxes.as<T>(),   firsts.as<int32_t>(), Runs(offsets, kGpuLeaf),
               points.shape[0], int(points.shape[1]), 0};
    const int64_t leaves = fit.leaves.total(fit.rows),
                  blocks = ceil_div(leaves * kWarp, kLeafThreads);
    launch<fit_leaves_kernel<T>>(context, blocks, kLeafThreads, 0, fit, blocks);
    while ((int64_t{kGpuLeaf} << fit.depth) < fit.rows) ++fit.depth;
    while (fit.depth--) for_each(context, leaves, fit);
  });
}

}  // namespace flexnet
