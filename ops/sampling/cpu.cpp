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

// Returns the number of cells. The hash table holds cell numbers, and `cells` their coordinates,
// as floats, so that no extent can overflow a packed key.
template <class T, int kDims>
int32_t cluster_cloud(const T* points, int64_t n, int run_time_dims, T size, int32_t* clusters) {
  const int dims = kDims ? kDims : run_time_dims;
  constexpr int kAhead = 32;  // slots are fetched a batch before they are probed
  int bits = 4;
  while ((int64_t{1} << bits) < 2 * n) ++bits;
  std::vector<int32_t> table(size_t{1} << bits, -1);
  std::vector<T> cells, batch(kAhead * dims);
  cells.reserve(n * dims);
  int32_t count = 0;
  for (int64_t first = 0; first < n; first += kAhead) {
    const int items = int(lesser<int64_t>(kAhead, n - first));
    for (int i = 0; i < items * dims; ++i) {
      batch[i] = std::floor(points[first * dims + i] / size) + T(0);  // the sum turns -0 into 0
    }
    uint64_t slots[kAhead];
    for (int i = 0; i < items; ++i) {
      uint64_t hash = 0;
      for (int d = 0; d < dims; ++d) {
        uint64_t word = 0;
        std::memcpy(&word, &batch[i * dims + d], sizeof(T));
        hash = (hash ^ hash >> 29 ^ word ^ word >> 32) * 0x9e3779b97f4a7c15u;
      }
      slots[i] = hash >> (64 - bits);
      __builtin_prefetch(&table[slots[i]]);
    }
    for (int i = 0; i < items; ++i) {
      const T* cell = &batch[i * dims];
      clusters[first + i] = -1;
      if (!all_finite(cell, dims)) continue;
      uint64_t slot = slots[i];
      while (table[slot] >= 0 &&
             !std::equal(cell, cell + dims, &cells[size_t(table[slot]) * dims])) {
        slot = (slot + 1) & (table.size() - 1);
      }
      if (table[slot] < 0) {
        table[slot] = count++;
        for (int d = 0; d < dims; ++d) cells.push_back(cell[d]);
      }
      clusters[first + i] = table[slot];
    }
  }
  return count;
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

void voxel_clusters(Context context, In points, In offsets, double size, Out clusters,
                    Out cell_offsets) {
  const int64_t clouds = offsets.shape[0] - 1, *starts = offsets.as<int64_t>();
  int64_t* cell_starts = cell_offsets.as<int64_t>();
  int32_t* numbers = clusters.as<int32_t>();
  const int dims = int(points.shape[1]);
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    const auto cluster = dims == 3 ? cluster_cloud<T, 3> : cluster_cloud<T, 0>;
    parallel_for(context, clouds, 1, [&](int64_t b, int64_t) {
      cell_starts[b + 1] = cluster(points.as<T>() + starts[b] * dims, starts[b + 1] - starts[b],
                                   dims, T(size), numbers + starts[b]);
    });
  });
  cell_starts[0] = 0;
  for (int64_t b = 0; b < clouds; ++b) {
    const int32_t base = int32_t(cell_starts[b]);
    cell_starts[b + 1] += base;
    for (int64_t i = starts[b]; base && i < starts[b + 1]; ++i) {
      numbers[i] += numbers[i] < 0 ? 0 : base;
    }
  }
}

}  // namespace flexnet
