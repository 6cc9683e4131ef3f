// One row for each item of `for_each`, so the CPU and CUDA kernels are the same code.
#pragma once

#include <cmath>

#include "graphs/graphs.h"

namespace flexnet {
namespace {

struct Edges {
  const int32_t* table;
  const int64_t *queries, *starts;
  int64_t k, most;
  bool loops;
  int64_t *counts, *edge_queries, *edge_points;

  FLEXNET_SHARED void operator()(int64_t row) const {
    const int64_t query = queries ? queries[row] : row, start = starts ? starts[row] : 0;
    const int32_t* found = table + row * k;
    int64_t count = 0;
    for (int64_t slot = 0; start >= 0 && slot < k && count < most && found[slot] >= 0; ++slot) {
      if (!loops && found[slot] == query) continue;
      if (starts) edge_queries[start + count] = query, edge_points[start + count] = found[slot];
      ++count;
    }
    if (counts) counts[row] = count;
  }
};

// A symmetric matrix, which Jacobi's rotations make diagonal. `off[i]` joins the two other axes.
struct Eigen {
  double diagonal[3], off[3], axes[3][3];

  template <int P, int Q>
  FLEXNET_SHARED void rotate() {
    constexpr int R = 3 - P - Q;
    if (off[R] == 0) return;
    const double gap = diagonal[Q] - diagonal[P], twice = 2 * off[R];
    const double root = std::sqrt(gap * gap + twice * twice);
    const double tangent = root > 0 ? twice / (gap < 0 ? gap - root : gap + root) : 0;
    const double cosine = 1 / std::sqrt(1 + tangent * tangent), sine = tangent * cosine;
    diagonal[P] -= tangent * off[R], diagonal[Q] += tangent * off[R], off[R] = 0;
    turn(off[Q], off[P], cosine, sine);
    for (int d = 0; d < 3; ++d) turn(axes[P][d], axes[Q][d], cosine, sine);
  }
  static FLEXNET_SHARED void turn(double& a, double& b, double cosine, double sine) {
    const double first = cosine * a - sine * b;
    b = sine * a + cosine * b, a = first;
  }

  // Until what is off the diagonal is at most `precision` of what is on it.
  FLEXNET_SHARED void solve(double precision) {
    const double small = precision * (diagonal[0] + diagonal[1] + diagonal[2]);
    for (int sweep = 0; sweep < 12; ++sweep) {
      if (std::fabs(off[0]) + std::fabs(off[1]) + std::fabs(off[2]) <= small) return;
      rotate<0, 1>(), rotate<0, 2>(), rotate<1, 2>();
    }
  }
};

template <class T>
struct Normals {
  const T* points;
  const int32_t* table;
  int64_t k;
  bool oriented;
  T* normals;

  FLEXNET_SHARED void operator()(int64_t row) const {
    const T* own = points + 3 * row;
    const int32_t* found = table + row * k;
    double x = 0, y = 0, z = 0, xx = 0, yy = 0, zz = 0, yz = 0, xz = 0, xy = 0;
    int64_t count = 0;
    for (; count < k && found[count] >= 0; ++count) {
      const T* point = points + 3 * int64_t(found[count]);
      const double a = double(point[0]) - own[0], b = double(point[1]) - own[1];
      const double c = double(point[2]) - own[2];
      x += a, y += b, z += c;
      xx += a * a, yy += b * b, zz += c * c, yz += b * c, xz += a * c, xy += a * b;
    }
    const double share = count ? 1.0 / count : 0;
    Eigen spread{{xx - x * x * share, yy - y * y * share, zz - z * z * share},
                 {yz - y * z * share, xz - x * z * share, xy - x * y * share},
                 {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    spread.solve(sizeof(T) == 4 ? 1e-9 : 1e-18);
    const double* values = spread.diagonal;
    const bool is_last = values[2] <= lesser(values[0], values[1]),
               is_first = values[0] <= values[1];
    T normal[3];
    for (int d = 0; d < 3; ++d) {
      normal[d] = T(is_last ? spread.axes[2][d] : is_first ? spread.axes[0][d] : spread.axes[1][d]);
    }
    int64_t balance = 0;
    for (int64_t slot = 0; oriented && slot < count; ++slot) {
      const T* point = points + 3 * int64_t(found[slot]);
      T height = 0;
      for (int d = 0; d < 3; ++d) height += (point[d] - own[d]) * normal[d];
      balance += (height > 0) - (height < 0);
    }
    for (int d = 0; d < 3; ++d) {
      normals[3 * row + d] = count == 0 ? 0 : balance < 0 ? -normal[d] : normal[d];
    }
  }
};

}  // namespace

void count_edges(Context context, In table, In queries, int64_t most, bool loops, Out counts) {
  for_each(context, table.shape[0],
           Edges{table.as<int32_t>(), queries.as<int64_t>(), nullptr, table.shape[1], most, loops,
                 counts.as<int64_t>(), nullptr, nullptr});
}

void write_edges(Context context, In table, In queries, In starts, int64_t most, bool loops,
                 Out edge_queries, Out edge_points) {
  for_each(context, table.shape[0],
           Edges{table.as<int32_t>(), queries.as<int64_t>(), starts.as<int64_t>(), table.shape[1],
                 most, loops, nullptr, edge_queries.as<int64_t>(), edge_points.as<int64_t>()});
}

void point_normals(Context context, In points, In table, bool oriented, Out normals) {
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    for_each(
        context, table.shape[0],
        Normals<T>{points.as<T>(), table.as<int32_t>(), table.shape[1], oriented, normals.as<T>()});
  });
}

}  // namespace flexnet
