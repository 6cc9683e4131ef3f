// Builds the tree by exact median splits, with a vectorised selection and a stable partition.
#include <algorithm>

#include "common/parallel.h"
#include "common/simd.h"
#include "knn/compress_cpu.h"
#include "knn/knn.h"
#include "knn/layout.h"

namespace flexnet {
namespace {

template <class T>
struct Builder {
  static constexpr int W = kLanes<T>;
  T* coords;
  int32_t* order;
  T* boxes;
  int32_t* firsts;
  T* scratch;
  int64_t stride;
  int dims;
  int64_t start, finite_end;  // of this cloud; non-finite points lie after finite_end

  // Calls `body(position, values, lanes, valid_bits)` for each vector of `n` values.
  template <class Body>
  static FLEXNET_INLINE void scan(const T* values, int64_t n, Body body) {
    int64_t i = 0;
    for (; i + W <= n; i += W) body(i, load(values + i), W, (1u << W) - 1);
    if (i < n) body(i, load_some(values + i, int(n - i)), int(n - i), (1u << (n - i)) - 1);
  }

  // The value of this rank, and how many values equal to it come before that rank.
  static std::pair<T, int64_t> select(const T* keys, int64_t n, int64_t rank, T* spare) {
    for (uint64_t seed = n;;) {
      T picks[3];
      for (T& pick : picks) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        pick = keys[(seed >> 32) * n >> 32];
      }
      const T pivot =
          greater(lesser(picks[0], picks[1]), lesser(greater(picks[0], picks[1]), picks[2]));
      const Vec<T> pivots = splat(pivot);
      int64_t less = 0, up_to = 0;
      scan(keys, n, [&](int64_t, Vec<T> values, int, unsigned valid) {
        less += __builtin_popcount(below(values, pivots) & valid);
        up_to += __builtin_popcount(at_most(values, pivots) & valid);
      });
      if (less <= rank && rank <= up_to) return {pivot, rank - less};
      const bool lower = rank < less;
      T* end = spare;
      scan(keys, n, [&](int64_t i, Vec<T> values, int lanes, unsigned) {
        const unsigned keep = lower ? below(values, pivots) : below(pivots, values);
        end = append_chosen<W>(end, keys + i, keep, lanes);
      });
      if (!lower) rank -= up_to;
      keys = spare, n = end - spare;
    }
  }

  template <class E>
  static void partition(E* values, int64_t n, const uint16_t* goes_left, E* spare) {
    E *left = values, *right = spare;
    for (int64_t i = 0; i < n; i += W) {
      const int lanes = int(lesser<int64_t>(W, n - i));
      right = append_chosen<W>(right, values + i, ~unsigned(goes_left[i / W]), lanes);
      left = append_chosen<W>(left, values + i, goes_left[i / W], lanes);
    }
    std::memcpy(left, spare, (right - spare) * sizeof(E));
  }

  // Stable, so equal points stay in index order and a node's first row is its lowest.
  void split(int64_t begin, int64_t n, int64_t rank, int axis) const {
    if (rank >= n) return;
    const T* keys = coords + axis * stride + begin;
    const auto median = select(keys, n, rank, scratch + begin);
    const Vec<T> pivots = splat(median.first);
    int64_t ties = median.second;
    uint16_t few[256];
    std::vector<uint16_t> many(n > 256 * W ? ceil_div(n, W) : 0);
    uint16_t* goes_left = many.empty() ? few : many.data();
    scan(keys, n, [&](int64_t i, Vec<T> values, int, unsigned valid) {
      unsigned left = below(values, pivots);
      for (unsigned equal = at_most(values, pivots) & ~left & valid; ties && equal; --ties) {
        left |= equal & -equal;
        equal &= equal - 1;
      }
      goes_left[i / W] = uint16_t(left);
    });
    for (int d = 0; d < dims; ++d) {
      partition(coords + d * stride + begin, n, goes_left, scratch + begin);
    }
    partition(order + begin, n, goes_left, reinterpret_cast<int32_t*>(scratch + begin));
  }

  // Returns the widest axis.
  int fit_box(int64_t begin, int64_t n, T* box) const {
    int widest = 0;
    for (int d = 0; d < dims; ++d) {
      const T* values = coords + d * stride + begin;
      Vec<T> lows = splat(T(INFINITY)), highs = -lows;
      int64_t i = 0;
      for (; i + W <= n; i += W) {
        lows = lesser(lows, load(values + i)), highs = greater(highs, load(values + i));
      }
      T low = fold<T>(lows, [](auto a, auto b) { return lesser(a, b); });
      T high = fold<T>(highs, [](auto a, auto b) { return greater(a, b); });
      for (; i < n; ++i) low = lesser(low, values[i]), high = greater(high, values[i]);
      box[d] = low, box[dims + d] = high;
      widest = high - low > box[dims + widest] - box[widest] ? d : widest;
    }
    return widest;
  }

  void build_node(Node node) const {
    const int64_t begin = start + int64_t(node.low) * kCpuLeaf;
    const int64_t end = lesser(finite_end, start + int64_t(node.high) * kCpuLeaf);
    const int64_t n = greater<int64_t>(end - begin, 0);
    const int axis = fit_box(begin, n, boxes + node.id() * 2 * dims);
    firsts[node.id()] = n ? order[begin] : kNoPoint;
    if (!node.is_leaf()) {
      split(begin, n, int64_t(node.middle() - node.low) * kCpuLeaf, axis);
    } else if (W < kCpuLeaf) {
      split(begin, n, kCpuLeaf / 2, axis);  // narrow vectors search half a leaf at a time
    }
  }

  void build_subtree(Node node) const {
    build_node(node);
    if (!node.is_leaf()) build_subtree(node.left()), build_subtree(node.right());
  }

  // The usual case, in vectors. False if a point is not finite.
  template <int kDims>
  bool copy_finite(const T* points, int64_t end) {
    T* target = coords;
    int32_t* rows = order;
    const int64_t step = stride;
    T poison = 0;
#pragma omp simd reduction(+ : poison)
    for (int64_t row = start; row < end; ++row) {
      rows[row] = int32_t(row);
      for (int d = 0; d < kDims; ++d)
        poison += 0 * (target[d * step + row] = points[row * kDims + d]);
    }
    finite_end = end;
    return poison == 0;
  }

  void copy_in(const T* points, int64_t end) {
    int64_t front = start, back = end;
    if (dims == 3 && copy_finite<3>(points, end)) return;
    for (int64_t row = start; row < end; ++row) {
      const T* point = points + row * dims;
      const bool finite = all_finite(point, dims);
      const int64_t at = finite ? front++ : --back;
      order[at] = int32_t(row);
      for (int d = 0; d < dims; ++d) coords[d * stride + at] = finite ? point[d] : T(NAN);
    }
    finite_end = front;
  }
};

}  // namespace

void knn_build(Context context, In points, In offsets, Out coords, Out order, Out boxes, Out firsts,
               Out scratch) {
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    const Runs leaves(offsets, kCpuLeaf);
    const int dims = int(points.shape[1]);
    std::vector<Builder<T>> builders;
    std::vector<std::pair<int64_t, Node>> level;
    for (int64_t cloud = 0; cloud < leaves.clouds; ++cloud) {
      const int64_t node = 2 * leaves.first(cloud);
      builders.push_back({coords.as<T>(), order.as<int32_t>(), boxes.as<T>() + node * 2 * dims,
                          firsts.as<int32_t>() + node, scratch.as<T>(), points.shape[0], dims,
                          leaves.offsets[cloud], 0});
      if (leaves.count(cloud)) level.push_back({cloud, Node{0, int32_t(leaves.count(cloud))}});
    }
    parallel_for(context, leaves.clouds, 1, [&](int64_t cloud, int64_t) {
      builders[cloud].copy_in(points.as<T>(), leaves.offsets[cloud + 1]);
    });
    // Level by level until the subtrees are small enough to share out evenly.
    const int64_t small = greater<int64_t>(64, points.shape[0] / kCpuLeaf / (3 * context.threads));
    while (!level.empty()) {
      parallel_for(context, level.size(), 1, [&](int64_t i, int64_t) {
        const auto [cloud, node] = level[i];
        if (node.high - node.low > small) return builders[cloud].build_node(node);
        builders[cloud].build_subtree(node);
      });
      decltype(level) next;
      for (const auto& [cloud, node] : level) {
        if (node.high - node.low <= small) continue;
        next.push_back({cloud, node.left()});
        next.push_back({cloud, node.right()});
      }
      level.swap(next);
    }
  });
}

}  // namespace flexnet
