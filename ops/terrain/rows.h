// One row of each terrain kernel, and the kernels themselves, for a CPU or a GPU.
// Include it after the `for_each` of that device.
#pragma once

#include <cmath>
#include <cstring>

#include "common/graph.h"
#include "terrain/terrain.h"

namespace flexnet {

template <class T>
struct LowestPoint {
  const T* points;
  Graph graph;
  T* out;

  FLEXNET_SHARED void operator()(int64_t row) const {
    const int64_t begin = graph.begin(row), end = graph.end(row);
    T lowest = T(INFINITY), x = 0, y = 0, z = 0, count = 0;
    for (int64_t edge = begin; edge < end; ++edge) {
      lowest = lesser(points[3 * int64_t(graph.indices[edge]) + 2], lowest);
    }
    for (int64_t edge = begin; edge < end; ++edge) {
      const T* point = points + 3 * int64_t(graph.indices[edge]);
      const T share = point[2] == lowest;
      x += share * point[0], y += share * point[1], z += share * point[2], count += share;
    }
    out[3 * row] = x / count, out[3 * row + 1] = y / count, out[3 * row + 2] = z / count;
  }
};

template <class T>
struct FitPlane {
  static constexpr int kMostPoints = 16;
  const T *points, *centers;
  Graph graph;
  float size;
  bool from_below;
  float* planes;

  // Weighted least squares. `damping`, a squared length, levels a plane that is not pinned down.
  static FLEXNET_SHARED void fit(const float (*near)[4], int n, float damping, float* plane) {
    float total = 0, mx = 0, my = 0, mz = 0, xx = 0, yy = 0, xy = 0, xz = 0, yz = 0;
    for (int i = 0; i < n; ++i) {
      const float w = near[i][3];
      total += w, mx += w * near[i][0], my += w * near[i][1], mz += w * near[i][2];
    }
    const float share = 1 / greater(total, 1e-20f);
    mx *= share, my *= share, mz *= share;
    for (int i = 0; i < n; ++i) {
      const float x = near[i][0] - mx, y = near[i][1] - my, z = near[i][2] - mz;
      const float wx = near[i][3] * share * x, wy = near[i][3] * share * y;
      xx += wx * x, yy += wy * y, xy += wx * y, xz += wx * z, yz += wy * z;
    }
    xx += damping, yy += damping;
    const float determinant = greater(xx * yy - xy * xy, damping * damping);
    plane[1] = (yy * xz - xy * yz) / determinant, plane[2] = (xx * yz - xy * xz) / determinant;
    plane[0] = mz - plane[1] * mx - plane[2] * my;
  }

  FLEXNET_SHARED void operator()(int64_t row) const {
    float near[kMostPoints][4], *plane = planes + 3 * row, nearest = INFINITY;  // x, y, z, weight
    int n = 0;
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; ++edge) {
      const int64_t j = graph.indices[edge];
      if (!graph.has(j)) continue;
      float* own = near[n++];
      for (int d = 0; d < 3; ++d) own[d] = float(points[3 * j + d] - centers[3 * row + d]);
      const float square = own[0] * own[0] + own[1] * own[1];
      own[3] = from_below ? 1 : 1 / (square + 0.25f * size * size);
      nearest = lesser(nearest, square);
    }
    fit(near, n, from_below ? 0.02f * size * size : 0.01f * (size * size + 4 * nearest), plane);
    if (!from_below) return;
    for (int i = 0; i < n; ++i) {
      const float above = near[i][2] - plane[0] - plane[1] * near[i][0] - plane[2] * near[i][1];
      const float steps = greater(above, 0.f) * (8 / size);
      near[i][3] = 1 / (1 + steps * steps);
    }
    fit(near, n, 0.02f * size * size, plane);
  }
};

// log(1 + |x|) with the sign of x, to float32's precision, in steps that vectorise.
FLEXNET_SHARED float compressed(float x) {
  const float sum = 1 + std::abs(x);
  int32_t bits;
  memcpy(&bits, &sum, 4);
  const int32_t exponent = (bits - 0x3f3504f3) >> 23;  // leaves a mantissa around 1
  bits -= exponent * (1 << 23);
  float mantissa;
  memcpy(&mantissa, &bits, 4);
  const float s = (mantissa - 1) / (mantissa + 1), q = s * s;
  const float rest = s * (2 + q * (2 / 3.f + q * (2 / 5.f + q * (2 / 7.f + q * (2 / 9.f)))));
  return std::copysign(float(exponent) * 0.69314718f + rest, x);
}

// A GPU thread takes one row, and a CPU thread enough of them to fill its vectors.
template <class T>
struct TerrainHeights {
  const T *points, *lowest;
  const int32_t* cells;
  const float* surfaces;
  int64_t rows, cell_count, run;
  int scales;
  float per_voxel;
  float* out;

  FLEXNET_SHARED void operator()(int64_t item) const {
    const int64_t first = item * run, last = lesser(rows, first + run);
    const int S = scales;
    const float unit = per_voxel;
    for (int64_t row = first; row < last; ++row) {
      float* __restrict values = out + row * 4 * S;
      const int64_t cell = cells[row];
      if (cell < 0 || cell >= cell_count) {
        for (int i = 0; i < 4 * S; ++i) values[i] = 0;
        continue;
      }
      const T *point = points + 3 * row, *low = lowest + 3 * cell;
      const float x = float(point[0] - low[0]), y = float(point[1] - low[1]),
                  z = float(point[2] - low[2]);
      const float* __restrict at = surfaces + cell * 6 * S;
      for (int s = 0; s < S; ++s) {
        values[s] = 4 * unit * (z - at[s] - at[S + s] * x - at[2 * S + s] * y);
        values[S + s] = unit * (z - at[3 * S + s]);
        values[2 * S + s] = -unit * at[4 * S + s], values[3 * S + s] = at[5 * S + s];
      }
    }
    float* values = out + first * 4 * S;
    for (int64_t i = 0, n = (last - first) * 4 * S; i < n; ++i) values[i] = compressed(values[i]);
  }
};

void lowest_points(Context context, In points, In indices, In starts, Out out) {
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    const Graph graph(indices, starts, points.shape[0]);
    for_each(context, out.shape[0], LowestPoint<T>{points.as<T>(), graph, out.as<T>()});
  });
}

void fit_planes(Context context, In points, In table, In centers, double size, bool from_below,
                Out planes) {
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    if (table.shape[1] > FitPlane<T>::kMostPoints) throw std::invalid_argument("table is too wide");
    const Graph graph(table, Array{}, points.shape[0]);
    for_each(context, planes.shape[0],
             FitPlane<T>{points.as<T>(), centers.as<T>(), graph, float(size), from_below,
                         planes.as<float>()});
  });
}

void terrain_heights(Context context, In points, In cells, In lowest, In surfaces, double voxel,
                     Out out) {
  const int64_t rows = points.shape[0], run = kRowsTogether;
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    for_each(context, ceil_div(rows, run),
             TerrainHeights<T>{points.as<T>(), lowest.as<T>(), cells.as<int32_t>(),
                               surfaces.as<float>(), rows, lowest.shape[0], run,
                               int(out.shape[1] / 4), float(1 / voxel), out.as<float>()});
  });
}

}  // namespace flexnet
