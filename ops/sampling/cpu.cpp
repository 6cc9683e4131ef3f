#include <algorithm>
#include <cmath>

#include "common/parallel.h"
#include "common/simd.h"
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

}  // namespace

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
