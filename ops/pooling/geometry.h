// The shape of one neighbourhood, shared by the CPU and CUDA kernels.
//
// The adjugate of the covariance, over its trace, approaches n n^T for a plane with normal n, and
// the determinant over that trace approaches the smallest eigenvalue. So no eigensolver is needed.
#pragma once

#include <cmath>

#include "common/graph.h"

namespace flexnet {

// Sums over a neighbourhood's offsets. V is a T, or on a CPU a vector with a point in each lane.
template <class T, class V = T>
struct Spread {
  static constexpr int kValues = 16;
  V n{}, x{}, y{}, z{}, xx{}, yy{}, zz{}, xy{}, xz{}, yz{}, lowest{}, highest{};

  // A missing neighbour has an offset and a `count` of 0.
  FLEXNET_SHARED void add(V a, V b, V c, V count) {
    n += count, x += a, y += b, z += c;
    xx += a * a, yy += b * b, zz += c * c, xy += a * b, xz += a * c, yz += b * c;
    lowest = lesser(lowest, c), highest = greater(highest, c);
  }

  static FLEXNET_SHARED V root(V value) {
    if constexpr (std::is_same_v<T, V>) {
      return std::sqrt(value);
    } else {
      for (size_t lane = 0; lane < sizeof(V) / sizeof(T); ++lane)
        value[lane] = std::sqrt(value[lane]);
      return value;
    }
  }

  // Uses the sums up.
  FLEXNET_SHARED void describe(V* values) {
    const V share = 1 / greater(n, V{} + 1), reach = (xx + yy + zz) * share;
    const V floor = T(1e-4) * (1 + reach);  // keeps lines and single points well defined
    x *= share, y *= share, z *= share;
    xx = xx * share - x * x + floor, yy = yy * share - y * y + floor;
    zz = zz * share - z * z + floor;
    xy = xy * share - x * y, xz = xz * share - x * z, yz = yz * share - y * z;
    const V adj_xz = xy * yz - yy * xz, adj_yz = xy * xz - xx * yz, adj_zz = xx * yy - xy * xy;
    const V adj_trace = yy * zz - yz * yz + xx * zz - xz * xz + adj_zz;
    const V per_trace = 1 / (xx + yy + zz), per_adj = 1 / adj_trace;
    const V determinant = greater(xz * adj_xz + yz * adj_yz + zz * adj_zz, V{});
    values[0] = x, values[1] = y, values[2] = z;  // centroid
    values[3] = lowest, values[4] = highest;
    values[5] = root(reach);
    values[6] = root(zz), values[7] = root(xx + yy);
    values[8] = root(determinant * per_adj);  // roughness
    values[9] = root(adj_trace) * per_trace;  // 0 on a line
    values[10] = adj_xz * per_adj, values[11] = adj_yz * per_adj, values[12] = adj_zz * per_adj;
    values[13] = (adj_xz * x + adj_yz * y + adj_zz * z) * per_adj;  // depth below the plane
    values[14] = (xx - yy) * per_trace, values[15] = xy * per_trace;
  }
};

template <class T>
struct LocalGeometry {
  const T* positions;
  Graph graph;
  T* out;

  FLEXNET_SHARED void operator()(int64_t row) const {
    const T* center = positions + 3 * row;
    Spread<T> spread;
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; ++edge) {
      const int64_t j = graph.indices[edge];
      if (!graph.has(j)) continue;
      const T* point = positions + 3 * j;
      spread.add(point[0] - center[0], point[1] - center[1], point[2] - center[2], 1);
    }
    spread.describe(out + row * spread.kValues);
  }
};

}  // namespace flexnet
