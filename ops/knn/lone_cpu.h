// Searches with one query at a time, and a leaf's points in the lanes. Queries that lie far apart
// share no leaves, so a group of them would walk the tree once for each, and measure for all.
#pragma once

#include "common/simd.h"
#include "knn/layout.h"

namespace flexnet {

// One cloud's part of a tree. See knn.h.
template <class T>
struct CloudTree {
  const T* coords;
  int64_t stride;
  const int32_t* order;
  const T* boxes;
  const int32_t* firsts;
  int64_t points;
};

// kDims is 0 when the dimension is known only at run time.
template <class T, int kNorm, int kDims>
class LoneSearch {
  static constexpr int W = kLanes<T>;
  struct Found {
    T distance;
    int32_t row;
    bool is_before(Found other) const {
      return distance < other.distance || (distance == other.distance && row < other.row);
    }
  };
  const int given_dims;
  const T* query = nullptr;
  std::vector<Found> best;  // ascending
  int64_t count = 0;
  Found worst{};  // what a point must come before

  int dims() const { return kDims ? kDims : given_dims; }

  FLEXNET_INLINE void offer(Found candidate) {
    if (!candidate.is_before(worst)) return;
    const int64_t size = best.size();
    Found* slot = best.data() + (count < size ? count++ : size - 1);
    for (; slot != best.data() && candidate.is_before(slot[-1]); --slot) slot[0] = slot[-1];
    *slot = candidate;
    if (count == size) worst = best.back();
  }

  FLEXNET_INLINE void scan(const CloudTree<T>& tree, int64_t begin) {
    for (const int64_t end = lesser(begin + kCpuLeaf, tree.points); begin < end; begin += W) {
      const int lanes = int(lesser<int64_t>(W, end - begin));
      Vec<T> sum{};
      for (int d = 0; d < dims(); ++d) {
        sum += axis_cost<kNorm>(query[d] - load_some(tree.coords + d * tree.stride + begin, lanes));
      }
      unsigned near = at_most(sum, splat(worst.distance)) & ((1u << lanes) - 1);
      for (; near; near &= near - 1) {
        const int lane = __builtin_ctz(near);
        offer({sum[lane], tree.order[begin + lane]});
      }
    }
  }

  FLEXNET_INLINE T gap_to(const CloudTree<T>& tree, Node node) const {
    const T* box = tree.boxes + node.id() * 2 * dims();
    T sum = 0;
    for (int d = 0; d < dims(); ++d) {
      sum += axis_cost<kNorm>(query[d] - lesser(box[dims() + d], greater(box[d], query[d])));
    }
    return sum;
  }

  void walk(const CloudTree<T>& tree) {
    Node nodes[kMaxTreeDepth] = {{0, int32_t(ceil_div(tree.points, kCpuLeaf))}};
    T gaps[kMaxTreeDepth] = {0};
    for (int depth = 1; depth--;) {
      Node node = nodes[depth];
      T gap = gaps[depth];
      while (gap < worst.distance ||
             (gap == worst.distance && tree.firsts[node.id()] < worst.row)) {
        if (node.is_leaf()) {
          scan(tree, int64_t(node.low) * kCpuLeaf);
          break;
        }
        Node near = node.left(), far = node.right();
        T near_gap = gap_to(tree, near), far_gap = gap_to(tree, far);
        if (far_gap < near_gap) std::swap(near, far), std::swap(near_gap, far_gap);
        nodes[depth] = far, gaps[depth++] = far_gap;
        node = near, gap = near_gap;
      }
    }
  }

 public:
  LoneSearch(int64_t k, int dims) : given_dims(dims), best(k) {}

  // For row `at` of the `queries`, in a cloud whose first row is `cloud_start`.
  void run(const CloudTree<T>& tree, const T* queries, int64_t at, T limit, Results<T> results,
           int64_t cloud_start) {
    query = queries + at * dims(), count = 0, worst = {limit, kNoPoint};
    if (tree.points && all_finite(query, dims())) walk(tree);
    for (int64_t slot = 0; slot < results.k; ++slot) {
      const Found found = slot < count ? best[slot] : Found{0, kNoPoint};
      results.put(at * results.k + slot, found.distance, found.row, cloud_start);
    }
    results.counts[at] = int32_t(count);
  }
};

}  // namespace flexnet
