// Tree numbering, metrics and result writing, shared by the CPU and CUDA searches.
#pragma once

#include <cmath>

#include "common/array.h"

namespace flexnet {

constexpr int32_t kNoPoint = INT32_MAX;

// Points per leaf: an AVX-512 vector of queries, or a warp. searching.py agrees.
constexpr int kCpuLeaf = 16, kGpuLeaf = 32;

// Cuts every cloud into runs of `size` rows and numbers the runs without a prefix sum: cloud b
// starts at offsets[b] / size + b, which leaves at most one unused number after each cloud.
struct Runs {
  const int64_t* offsets;
  int64_t clouds;
  int size;

  Runs(In offsets, int size)
      : offsets(offsets.as<int64_t>()), clouds(offsets.shape[0] - 1), size(size) {}

  FLEXNET_SHARED int64_t total(int64_t rows) const { return rows / size + clouds; }
  FLEXNET_SHARED int64_t first(int64_t cloud) const { return offsets[cloud] / size + cloud; }
  FLEXNET_SHARED int64_t count(int64_t cloud) const {
    return ceil_div(offsets[cloud + 1] - offsets[cloud], size);
  }
  FLEXNET_SHARED int64_t cloud_of(int64_t run) const {
    int64_t low = 0, high = clouds;
    while (high - low > 1) {
      const int64_t middle = (low + high) / 2;
      (first(middle) <= run ? low : high) = middle;
    }
    return low;
  }
  FLEXNET_SHARED int64_t first_row(int64_t cloud, int64_t run) const {
    return offsets[cloud] + (run - first(cloud)) * size;
  }
};

// A node is a range of a cloud's leaves, halved at each level, so the tree needs no pointers.
// Nodes are numbered in order: leaf i is 2 i, and the node that splits before leaf i is 2 i - 1.
struct Node {
  int32_t low, high;
  FLEXNET_SHARED bool is_leaf() const { return high - low == 1; }
  FLEXNET_SHARED int32_t middle() const { return (low + high + 1) / 2; }
  FLEXNET_SHARED Node left() const { return {low, middle()}; }
  FLEXNET_SHARED Node right() const { return {middle(), high}; }
  FLEXNET_SHARED int64_t id() const { return is_leaf() ? 2 * low : 2 * middle() - 1; }
};
constexpr int kMaxTreeDepth = 32;

// One axis of a distance. The searches are compiled without fused multiply-add and sum the axes
// in order, so that distances, and hence ties, have the same bits on every backend.
template <int kNorm, class V>
FLEXNET_SHARED V axis_cost(V difference) {
  if constexpr (kNorm == 1) {
    return greater(difference, V{} - difference);
  } else {
    return difference * difference;
  }
}

template <class T>
FLEXNET_SHARED T axis_slope(T difference, int norm) {
  return norm == 2 ? 2 * difference : T((difference > 0) - (difference < 0));
}

template <class T>
struct Results {
  T* distances;
  int32_t* rows;   // packed form
  int64_t* local;  // PyTorch3D's form
  int32_t* counts;
  int64_t k;
  int local_padding;

  Results(Out distances, Out indices, Out counts, int local_padding = 0, int k_axis = 1)
      : distances(distances.as<T>()),
        rows(indices.dtype == DType::i32 ? indices.as<int32_t>() : nullptr),
        local(indices.dtype == DType::i32 ? nullptr : indices.as<int64_t>()),
        counts(counts.as<int32_t>()),
        k(distances.shape[k_axis]),
        local_padding(local_padding) {}

  FLEXNET_SHARED void put(int64_t at, T distance, int32_t row, int64_t cloud_start) const {
    const bool found = row != kNoPoint;
    if (rows) {
      distances[at] = found ? distance : T(INFINITY);
      rows[at] = found ? row : -1;
    } else {
      distances[at] = found ? distance : T(0);
      local[at] = found ? row - cloud_start : local_padding;
    }
  }
};

}  // namespace flexnet
