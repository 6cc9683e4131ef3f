// Points that lie in a sheet, as land does seen from above, sorted into strips along y. Those near
// any place are then a few runs of rows.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "common/simd.h"

namespace flexnet {

template <class T, int kDims>
class Strips {
  static constexpr double kCellsInRadius = 8, kStripCells = 1.5;
  static constexpr double kMostCrowding = 40;  // the mean count that a point finds in its own cell
  T low[2], scale[2];
  std::vector<int32_t> starts;  // (strips, cells + 1)

  // False if a point is not finite.
  bool lay_out(const T* points, int64_t n, T radius) {
    T left = points[0], right = left, bottom = points[1], top = bottom, poison = 0;
#pragma omp simd reduction(min : left, bottom) reduction(max : right, top) reduction(+ : poison)
    for (int64_t i = 0; i < n; ++i) {
      const T x = points[i * kDims], y = points[i * kDims + 1];
      left = lesser(left, x), right = greater(right, x);
      bottom = lesser(bottom, y), top = greater(top, y);
      poison += 0 * x + 0 * y + 0 * points[i * kDims + kDims - 1];
    }
    const double width = double(right) - left, length = double(top) - bottom;
    // Larger cells where most would be empty.
    cell_size = std::max({radius / kCellsInRadius, std::sqrt(width * length / (8 * n)),
                          (width + length) / std::min<int64_t>(n, 1 << 20)});
    if (poison != 0 || !(cell_size > 1e-9 && cell_size < 1e9)) return false;
    strip_width = kStripCells * cell_size;
    low[0] = left, scale[0] = T(1 / strip_width), sides[0] = int32_t(width / strip_width) + 1;
    low[1] = bottom, scale[1] = T(1 / cell_size), sides[1] = int32_t(length / cell_size) + 1;
    return true;
  }

 public:
  // After each strip come this many points at infinity, so that a vector may overrun a run.
  static constexpr int kPadding = 16;
  double cell_size, strip_width;
  int32_t sides[2] = {};        // the strips, and the cells in each
  std::unique_ptr<T[]> coords;  // (kDims, stride)
  std::unique_ptr<LaneInt<T>[]> rows;
  int64_t stride;

  // Along x, a strip's number; along y, a cell's. Either before it is rounded down.
  template <class V>
  FLEXNET_INLINE V place(V value, int axis) const {
    return lesser(greater((value - low[axis]) * scale[axis], V{}), T(sides[axis] - 1) - V{});
  }
  FLEXNET_INLINE int32_t cell(T value, int axis) const { return int32_t(place(value, axis)); }

  // Where the points of that cell begin. The one after the last gives the strip's end.
  FLEXNET_INLINE int32_t start(int64_t strip, int32_t cell) const {
    return starts[strip * (sides[1] + 1) + cell];
  }

  // False if a tree would do better, as where walls put many points in each cell.
  bool build(const T* points, int64_t n, int64_t first_row, T radius) {
    if (n > INT32_MAX / 32 || !lay_out(points, n, radius)) return false;
    const std::unique_ptr<int32_t[]> cells(new int32_t[n]);
    const int32_t step = sides[1] + 1;
#pragma omp simd
    for (int64_t i = 0; i < n; ++i) {
      cells[i] = cell(points[i * kDims], 0) * step + cell(points[i * kDims + 1], 1);
    }
    // Counted two places on, so that summing and then placing leave each start in its own.
    starts.assign(int64_t(sides[0]) * step + 2, 0);
    int64_t crowding = 0;
    for (int64_t i = 0; i < n; ++i) crowding += 2 * int64_t(starts[cells[i] + 2]++) + 1;
    if (crowding > kMostCrowding * n) return false;
    for (int64_t strip = 1; strip <= sides[0]; ++strip) starts[strip * step + 1] = kPadding;
    for (size_t i = 2; i < starts.size(); ++i) starts[i] += starts[i - 1];
    stride = starts.back();
    coords.reset(new T[kDims * stride]), rows.reset(new LaneInt<T>[stride]);
    for (int64_t i = 0; i < n; ++i) {
      const int32_t at = starts[cells[i] + 1]++;
      for (int d = 0; d < kDims; ++d) coords[d * stride + at] = points[i * kDims + d];
      rows[at] = LaneInt<T>(first_row + i);
    }
    for (int64_t strip = 1; strip <= sides[0]; ++strip) {
      const int32_t end = starts[strip * step];
      for (int d = 0; d < kDims; ++d) std::fill_n(&coords[d * stride + end], kPadding, T(INFINITY));
      std::fill_n(&rows[end], kPadding, -1);
      starts[strip * step] += kPadding;
    }
    return true;
  }
};

}  // namespace flexnet
