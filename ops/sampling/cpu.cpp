#include <algorithm>
#include <cmath>

#include "common/parallel.h"
#include "common/simd.h"
#include "sampling/pruning.h"
#include "sampling/sampling.h"

namespace flexnet {
namespace {

// `nearest` is each point's distance to the chosen ones; -1 once it is chosen, or if unusable.
template <class T>
void sample_cloud(const T* points, int64_t n, int dims, int64_t wanted, int64_t next, T* nearest,
                  int64_t* chosen) {
  constexpr int W = kLanes<T>;
  const int64_t blocks = ceil_div(n, W);
  Buffer<Vec<T>> coords(blocks * dims);
  for (int64_t i = 0; i < n; ++i) {
    nearest[i] = all_finite(points + i * dims, dims) ? T(INFINITY) : T(-1);
    for (int d = 0; d < dims; ++d) coords[i / W * dims + d][i % W] = points[i * dims + d];
  }
  if (next < 0 || next >= n || nearest[next] < 0) {
    next = std::find(nearest, nearest + n, T(INFINITY)) - nearest;
  }
  for (int64_t taken = 0; taken < wanted && next < n; ++taken) {
    chosen[taken] = next, nearest[next] = -1;
    const T* latest = points + next * dims;
    Vec<T> farthest = splat(T(-1));
    Vec<LaneInt<T>> from{};
    for (int64_t block = 0; block < blocks; ++block) {
      Vec<T> distance{};
      for (int d = 0; d < dims; ++d) {
        const Vec<T> difference = coords[block * dims + d] - latest[d];
        distance += difference * difference;
      }
      const int lanes = int(lesser<int64_t>(W, n - block * W));
      T* held = nearest + block * W;
      Vec<T> updated = lesser(distance, lanes == W ? load(held) : load_some(held, lanes));
      store_some(held, updated, lanes);
      for (int lane = lanes; lane < W; ++lane) updated[lane] = -1;
      from = updated > farthest ? splat(LaneInt<T>(block)) : from;
      farthest = greater(updated, farthest);
    }
    const T best = fold<T>(farthest, [](auto a, auto b) { return greater(a, b); });
    next = n;
    for (int lane = 0; lane < W && best >= 0; ++lane) {
      if (farthest[lane] == best) next = lesser(next, int64_t(from[lane]) * W + lane);
    }
  }
}

// Without a `pick`, sets the nodes up.
template <class T>
void update(const Pruning<T>& cloud, Node node, int64_t pick) {
  const int64_t id = node.id(), leaf = pick / kCpuLeaf;
  if (pick >= 0 && (leaf < node.low || leaf >= node.high) && cloud.is_out_of_reach(id, pick))
    return;
  if (node.is_leaf()) return cloud.template update_leaf<kCpuLeaf>(node.low, pick);
  update(cloud, node.left(), pick), update(cloud, node.right(), pick);
  const int64_t a = node.left().id(), b = node.right().id();
  const bool first =
      cloud.beats(cloud.peaks[a], cloud.peak_places[a], cloud.peaks[b], cloud.peak_places[b]);
  cloud.peaks[id] = cloud.peaks[first ? a : b];
  cloud.peak_places[id] = cloud.peak_places[first ? a : b];
}

}  // namespace

void tree_farthest_points(Context context, In coords, In order, In boxes, In offsets, In wanted,
                          In starts, In firsts, Out nearest, Out peaks, Out peak_places,
                          Out chosen) {
  with_float(coords, [&](auto zero) {
    const Pruning<decltype(zero)> all(coords, order, boxes, nearest, peaks, peak_places);
    const Runs leaves(offsets, kCpuLeaf);
    parallel_for(context, leaves.clouds, 1, [&](int64_t b, int64_t) {
      const auto cloud = all.of_cloud(leaves, b);
      if (cloud.count == 0) return;
      const Node root{0, int32_t(leaves.count(b))};
      update(cloud, root, -1);
      int64_t pick =
          std::find(cloud.order, cloud.order + cloud.count, starts.as<int64_t>()[b]) - cloud.order;
      if (pick == cloud.count || cloud.nearest[pick] < 0) pick = cloud.peak_places[root.id()];
      int64_t* rows = chosen.as<int64_t>() + firsts.as<int64_t>()[b];
      for (int64_t i = 0; i < wanted.as<int64_t>()[b] && cloud.peaks[root.id()] >= 0; ++i) {
        rows[i] = cloud.order[pick];
        update(cloud, root, pick);
        pick = cloud.peak_places[root.id()];
      }
    });
  });
}

void farthest_points(Context context, In points, In wanted, In starts, Out nearest, Out indices) {
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    const int64_t n = points.shape[1], k = indices.shape[1];
    const int dims = int(points.shape[2]);
    parallel_for(context, points.shape[0], 1, [&](int64_t b, int64_t) {
      sample_cloud(points.as<T>() + b * n * dims, n, dims, lesser(k, wanted.as<int64_t>()[b]),
                   starts.as<int64_t>()[b], nearest.as<T>() + b * n, indices.as<int64_t>() + b * k);
    });
  });
}

}  // namespace flexnet
