// Voxels of land in a few passes over the points, which share one raster of their columns.
// Sums are taken in the order of the points, so the results equal those of the separate ops.
#include <algorithm>
#include <cmath>
#include <memory>

#include "common/parallel.h"
#include "common/simd.h"
#include "sampling/sampling.h"

namespace flexnet {
namespace {

constexpr int64_t kMostEmptiness = 32;  // cells of the raster for each point
constexpr double kFarthestCell = 1 << 29;
constexpr int64_t kGrain = 4096;

template <class E>
std::unique_ptr<E[]> uninitialized(int64_t count) {
  return std::unique_ptr<E[]>(new E[count]);
}

// One cloud's.
template <class T>
class Columns {
  Context context;
  const T* points;
  int64_t n;
  T size;

  // False if a point is not finite, or is so far out that its cell's number would overflow.
  bool find_corners(T (&low)[3], T (&high)[3]) const {
    constexpr int W = kLanes<T>;
    Vec<T> lows[3], highs[3], poison{};
    for (int v = 0; v < 3; ++v) lows[v] = splat(T(INFINITY)), highs[v] = -lows[v];
    T rest[3 * W];
    for (int i = 0; i < 3 * W; ++i)
      rest[i] = points[3 * greater<int64_t>(n - 1 - i / 3, 0) + i % 3];
    for (int64_t first = 0; first < n; first += W) {
      const T* values = first + W <= n ? points + 3 * first : rest;
      FLEXNET_UNROLL for (int v = 0; v < 3; ++v) {
        const Vec<T> value = load(values + v * W);
        lows[v] = lesser(lows[v], value), highs[v] = greater(highs[v], value), poison += 0 * value;
      }
    }
    std::fill_n(low, 3, T(INFINITY)), std::fill_n(high, 3, -T(INFINITY));
    bool is_usable = true;
    for (int i = 0; i < 3 * W; ++i) {
      low[i % 3] = lesser(low[i % 3], std::floor(lows[i / W][i % W] / size));
      high[i % 3] = greater(high[i % 3], std::floor(highs[i / W][i % W] / size));
      is_usable &= poison[i % W] == 0;
    }
    for (int d = 0; d < 3; ++d) is_usable &= -kFarthestCell < low[d] && high[d] < kFarthestCell;
    return is_usable;
  }

 public:
  int32_t* numbers;  // (N): each point's column, and later its voxel
  int32_t count = 0;

  Columns(Context context, const T* points, int64_t n, T size, int32_t* numbers)
      : context(context), points(points), n(n), size(size), numbers(numbers) {}

  // Numbers them in order of first appearance.
  bool find() {
    T low[3], high[3];
    if (!find_corners(low, high)) return false;
    const int32_t left = int32_t(low[0]), bottom = int32_t(low[1]);
    const int64_t length = int64_t(high[1]) - bottom + 1;
    const int64_t cells = (int64_t(high[0]) - left + 1) * length;
    if (cells > kMostEmptiness * n + 1024 || cells > INT32_MAX || n > INT32_MAX / 2) return false;
    parallel_for(context, n, kGrain, [=](int64_t begin, int64_t end) {
      const T *xyz = points, side = size;  // local copies cannot be aliased by the stores
      int32_t* places = numbers;
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        const int32_t x = int32_t(std::floor(xyz[3 * i] / side)) - left;
        places[i] = x * int32_t(length) + (int32_t(std::floor(xyz[3 * i + 1] / side)) - bottom);
      }
    });
    std::vector<int32_t> raster(cells, INT32_MAX);
    int32_t found = 0;
    for (int32_t *own = numbers, *end = own + n; own < end; ++own) {
      int32_t& held = raster[*own];
      *own = held = lesser(held, found), found += held == found;
    }
    count = found;
    return true;
  }

  // `lowest` is (count, 3).
  void find_lowest(T* lowest) const {
    std::vector<T> floors(count, T(INFINITY));
    for (int64_t i = 0; i < n; ++i) {
      floors[numbers[i]] = lesser(points[3 * i + 2], floors[numbers[i]]);
    }
    std::vector<int32_t> ties(count);
    std::fill_n(lowest, 3 * int64_t(count), T(0));
    int32_t chosen[kGrain];
    for (int64_t first = 0; first < n; first += kGrain) {
      int found = 0;
      for (int64_t i = first; i < lesser(n, first + kGrain); ++i) {
        chosen[found] = int32_t(i), found += points[3 * i + 2] == floors[numbers[i]];
      }
      for (int j = 0; j < found; ++j) add(chosen[j], lowest, ties.data());
    }
    divide(lowest, ties.data());
  }

  // Goes on from columns to voxels. `centroids` is (N, 3).
  void split(T drop, T* centroids) {
    const auto layers = uninitialized<int32_t>(n);
    if (drop >= 0) find_lowest(centroids);
    parallel_for(context, n, kGrain, [&, drop](int64_t begin, int64_t end) {
      const T *xyz = points, side = size;
      for (int64_t i = begin; i < end; ++i) {
        const T floor = drop >= 0 ? centroids[3 * int64_t(numbers[i]) + 2] - drop : 0;
        layers[i] = int32_t(std::floor((xyz[3 * i + 2] - floor) / side));
      }
    });
    // Each column has a little hash table of its own, so that the ones in use stay in the cache.
    std::vector<int32_t> starts(count + 1), slots(2 * n, INT32_MAX);
    for (int64_t i = 0; i < n; ++i) starts[numbers[i] + 1] += 2;
    for (int32_t column = 0; column < count; ++column) starts[column + 1] += starts[column];
    const auto voxel_layers = uninitialized<int32_t>(n);
    int32_t found = 0;
    for (int64_t i = 0; i < n; ++i) {
      const int32_t begin = starts[numbers[i]], end = starts[numbers[i] + 1], layer = layers[i];
      int32_t slot = begin + int32_t(uint64_t(layer * 0x9e3779b9u) * (end - begin) >> 32);
      voxel_layers[found] = layer;  // a free slot leads here, so only a collision takes a branch
      while (voxel_layers[lesser(slots[slot], found)] != layer)
        slot = slot + 1 < end ? slot + 1 : begin;
      const int32_t voxel = lesser(slots[slot], found);
      numbers[i] = slots[slot] = voxel, found += voxel == found;
    }
    count = found;
    std::fill_n(centroids, 3 * int64_t(count), T(0)), std::fill_n(layers.get(), count, 0);
    int32_t* sizes = layers.get();
    for (int64_t i = 0; i < n; ++i) add(i, centroids, sizes);
    divide(centroids, sizes);
  }

 private:
  FLEXNET_INLINE void add(int64_t row, T* sums, int32_t* sizes) const {
    const int64_t cell = numbers[row];
    for (int d = 0; d < 3; ++d) sums[3 * cell + d] += points[3 * row + d];
    ++sizes[cell];
  }

  void divide(T* sums, const int32_t* sizes) const {
    parallel_for(context, count, kGrain, [=](int64_t begin, int64_t end) {
      for (int64_t cell = begin; cell < end; ++cell) {
        for (int d = 0; d < 3; ++d) sums[3 * cell + d] /= T(sizes[cell]);
      }
    });
  }
};

// `finish(columns, rows)` writes the rows of one cloud's cells.
template <class T, class Finish>
int64_t each_cloud(Context context, In points, In offsets, T size, Out clusters, Out cell_offsets,
                   Out rows, Finish finish) {
  const int64_t clouds = offsets.shape[0] - 1, *starts = offsets.as<int64_t>();
  if (points.shape[1] != 3 || starts[clouds] != points.shape[0]) return -1;
  int64_t* firsts = cell_offsets.as<int64_t>();
  std::fill_n(firsts, clouds + 1, 0);
  const Context within{clouds > 1 ? 1 : context.threads, 0};
  std::atomic<bool> are_usable{true};
  parallel_for(context, clouds, 1, [&](int64_t cloud, int64_t) {
    const int64_t start = starts[cloud], n = starts[cloud + 1] - start;
    if (n == 0) return;
    Columns<T> columns(within, points.as<T>() + 3 * start, n, size, clusters.as<int32_t>() + start);
    if (!columns.find()) return void(are_usable = false);
    finish(columns, rows.as<T>() + 3 * start);
    firsts[cloud + 1] = columns.count;
  });
  if (!are_usable) return -1;
  for (int64_t cloud = 1; cloud < clouds; ++cloud) {
    const int64_t count = firsts[cloud + 1], first = firsts[cloud];
    std::memmove(rows.as<T>() + 3 * first, rows.as<T>() + 3 * starts[cloud], 3 * count * sizeof(T));
    int32_t* numbers = clusters.as<int32_t>();
    for (int64_t row = starts[cloud]; row < starts[cloud + 1]; ++row)
      numbers[row] += int32_t(first);
    firsts[cloud + 1] += first;
  }
  return firsts[clouds];
}

}  // namespace

int64_t lowest_in_columns(Context context, In points, In offsets, double size, Out clusters,
                          Out cell_offsets, Out lowest) {
  return with_float(points, [&](auto zero) {
    using T = decltype(zero);
    return each_cloud(context, points, offsets, T(size), clusters, cell_offsets, lowest,
                      [](Columns<T>& columns, T* rows) { columns.find_lowest(rows); });
  });
}

int64_t voxels_in_columns(Context context, In points, In offsets, double size, double drop,
                          Out clusters, Out cell_offsets, Out centroids) {
  return with_float(points, [&](auto zero) {
    using T = decltype(zero);
    return each_cloud(context, points, offsets, T(size), clusters, cell_offsets, centroids,
                      [=](Columns<T>& columns, T* rows) { columns.split(T(drop), rows); });
  });
}

}  // namespace flexnet
