// The shape of one neighbourhood, shared by the CPU and CUDA kernels.
//
// The adjugate of the covariance, over its trace, approaches n n^T for a plane with normal n, and
// the determinant over that trace approaches the smallest eigenvalue. So no eigensolver is needed.
#pragma once

#include <cmath>

#include "common/graph.h"

namespace flexnet {

template <class T>
struct LocalGeometry {
  static constexpr int kValues = 16;
  const T* positions;
  Graph graph;
  T* out;

  FLEXNET_SHARED void operator()(int64_t row) const {
    const T* center = positions + 3 * row;
    T n = 0, x = 0, y = 0, z = 0, xx = 0, yy = 0, zz = 0, xy = 0, xz = 0, yz = 0;
    T lowest = 0, highest = 0;
    for (int64_t edge = graph.begin(row), end = graph.end(row); edge < end; ++edge) {
      const int64_t j = graph.indices[edge];
      if (!graph.has(j)) continue;
      const T* point = positions + 3 * j;
      const T a = point[0] - center[0], b = point[1] - center[1], c = point[2] - center[2];
      n += 1, x += a, y += b, z += c;
      xx += a * a, yy += b * b, zz += c * c, xy += a * b, xz += a * c, yz += b * c;
      lowest = lesser(lowest, c), highest = greater(highest, c);
    }
    const T share = 1 / greater(n, T(1)), reach = (xx + yy + zz) * share;
    const T floor = T(1e-4) * (1 + reach);  // keeps lines and single points well defined
    x *= share, y *= share, z *= share;
    xx = xx * share - x * x + floor, yy = yy * share - y * y + floor;
    zz = zz * share - z * z + floor;
    xy = xy * share - x * y, xz = xz * share - x * z, yz = yz * share - y * z;
    const T adj_xz = xy * yz - yy * xz, adj_yz = xy * xz - xx * yz, adj_zz = xx * yy - xy * xy;
    const T adj_trace = yy * zz - yz * yz + xx * zz - xz * xz + adj_zz;
    const T per_trace = 1 / (xx + yy + zz), per_adj = 1 / adj_trace;
    const T determinant = greater(xz * adj_xz + yz * adj_yz + zz * adj_zz, T(0));
    T* values = out + row * kValues;
    values[0] = x, values[1] = y, values[2] = z;  // centroid
    values[3] = lowest, values[4] = highest;
    values[5] = std::sqrt(reach);
    values[6] = std::sqrt(zz), values[7] = std::sqrt(xx + yy);
    values[8] = std::sqrt(determinant * per_adj);  // roughness
    values[9] = std::sqrt(adj_trace) * per_trace;  // 0 on a line
    values[10] = adj_xz * per_adj, values[11] = adj_yz * per_adj, values[12] = adj_zz * per_adj;
    values[13] = (adj_xz * x + adj_yz * y + adj_zz * z) * per_adj;  // depth below the plane
    values[14] = (xx - yy) * per_trace, values[15] = xy * per_trace;
  }
};

}  // namespace flexnet
