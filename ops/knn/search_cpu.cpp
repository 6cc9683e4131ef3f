// Searches with one query per vector lane: every candidate and every box is tested once per group.
#include "common/parallel.h"
#include "knn/collectors_cpu.h"
#include "knn/knn.h"
#include "knn/lone_cpu.h"
#include "knn/packed_cpu.h"

namespace flexnet {
namespace {

constexpr int64_t kLongestSortedList = 256;

// kDims is 0 when the dimension is known only at run time.
template <class T, int kNorm, int kDims, class Collector>
struct Group {
  static constexpr int W = kLanes<T>;
  Collector best;
  Buffer<Vec<T>> query;              // per axis; NaN in a lane without a finite query
  int64_t query_rows[W], first = 0;  // `first` is the group's place in the order of queries
  int lanes = 0;
  Vec<T> reach{};

  Group(int64_t k, int dims) : best(k), query(dims) {}
  int dims() const { return kDims ? kDims : int(query.size()); }

  // False when no query of the group can have a neighbour.
  bool start(const T* queries, const int32_t* order, int64_t begin, int count, T limit) {
    lanes = count, first = begin;
    std::fill(query.begin(), query.end(), splat(T(NAN)));
    bool any = false;
    for (int lane = 0; lane < lanes; ++lane) {
      query_rows[lane] = order ? order[begin + lane] : begin + lane;
      const T* point = queries + query_rows[lane] * dims();
      if (!all_finite(point, dims())) continue;
      any = true;
      for (int d = 0; d < dims(); ++d) query[d][lane] = point[d];
    }
    best.reset(limit);
    reach = splat(limit);
    return any;
  }

  FLEXNET_INLINE Vec<T> counted(Vec<T> distance) const {
    if constexpr (kNorm == kBall) return distance <= reach ? Vec<T>{} : distance;
    return distance;
  }

  // Offers up to kCpuLeaf points. Coordinate d of point i is points[i * step + d * axis_step].
  template <class RowOf>
  FLEXNET_INLINE void scan(const T* points, int64_t step, int64_t axis_step, int n, RowOf row_of) {
    Vec<T> distances[kCpuLeaf];
    int32_t rows[kCpuLeaf];
    int kept = 0;
    const Vec<T> worst = best.worst;
    auto measure = [&](int from, auto together) {
      Vec<T> sums[together];
      FLEXNET_UNROLL for (int i = 0; i < together.value; ++i) {
        sums[i] = axis_cost<kNorm>(query[0] - points[(from + i) * step]);
      }
      for (int d = 1; d < dims(); ++d) {
        FLEXNET_UNROLL for (int i = 0; i < together.value; ++i) {
          sums[i] += axis_cost<kNorm>(query[d] - points[(from + i) * step + d * axis_step]);
        }
      }
      FLEXNET_UNROLL for (int i = 0; i < together.value; ++i) {
        sums[i] = counted(sums[i]);
        distances[kept] = sums[i], rows[kept] = row_of(from + i);
        kept += at_most(sums[i], worst) != 0;
      }
    };
    int i = 0;
    for (; i + 8 <= n; i += 8) measure(i, Int<8>{});
    for (; i < n; ++i) measure(i, Int<1>{});
    if (kept) best.offer(distances, rows, kept);
  }

  FLEXNET_INLINE Vec<T> box_distance(const T* box) const {
    Vec<T> sum{};
    for (int d = 0; d < dims(); ++d) {
      const Vec<T> nearest = lesser(splat(box[dims() + d]), greater(splat(box[d]), query[d]));
      sum += axis_cost<kNorm>(query[d] - nearest);
    }
    return counted(sum);
  }

  // A box at exactly the worst distance matters only if it holds a lower row. Without this test,
  // a cloud of equal points would take quadratic time.
  FLEXNET_INLINE bool may_improve(Vec<T> distance, const int32_t* first_row) const {
    if (below(distance, best.worst)) return true;
    for (unsigned tied = at_most(distance, best.worst); tied; tied &= tied - 1) {
      if (*first_row < best.worst_row(__builtin_ctz(tied))) return true;
    }
    return false;
  }

  // A `home` of 0 or more is a leaf to start from, which saves choosing the way down to it.
  void search_tree(const CloudTree<T> tree, int64_t home) {
    const T *coords = tree.coords, *boxes = tree.boxes;
    const int32_t *order = tree.order, *firsts = tree.firsts;
    const int64_t stride = tree.stride, n = tree.points;
    Node nodes[kMaxTreeDepth];
    Vec<T> gaps[kMaxTreeDepth];
    int depth = 0;
    Node start{0, int32_t(ceil_div(n, kCpuLeaf))};
    for (; home >= 0 && !start.is_leaf(); ++depth) {
      const int32_t middle = start.middle();
      const bool left = home < middle;
      nodes[depth] = {left ? middle : start.low, left ? start.high : middle};
      start = {left ? start.low : middle, left ? middle : start.high};
      gaps[depth] = box_distance(boxes + nodes[depth].id() * 2 * dims());
    }
    nodes[depth] = start, gaps[depth] = Vec<T>{};
    for (++depth; depth--;) {
      Node node = nodes[depth];
      Vec<T> gap = gaps[depth];
      while (may_improve(gap, firsts + node.id())) {
        if (node.is_leaf()) {
          const int64_t begin = int64_t(node.low) * kCpuLeaf;
          scan(coords + begin, 1, stride, int(lesser<int64_t>(kCpuLeaf, n - begin)),
               [&](int i) { return order[begin + i]; });
          break;
        }
        Node near = node.left(), far = node.right();
        Vec<T> near_gap = box_distance(boxes + near.id() * 2 * dims());
        Vec<T> far_gap = box_distance(boxes + far.id() * 2 * dims());
        if (kNorm == kBall ? firsts[far.id()] < firsts[near.id()]
                           : __builtin_popcount(below(far_gap, near_gap)) >
                                 __builtin_popcount(below(near_gap, far_gap))) {
          std::swap(near, far), std::swap(near_gap, far_gap);
        }
        nodes[depth] = far, gaps[depth] = far_gap;
        depth += at_most(far_gap, best.worst) != 0;
        node = near, gap = near_gap;
      }
    }
  }

  void search_all(const T* points, int64_t begin, int64_t end) {
    // In storage order, a ball whose list is full has all that it will get.
    const auto is_hungry = [&] {
      return kNorm == kBall ? below(Vec<T>{}, best.worst) | at_most(reach, Vec<T>{})
                            : at_most(Vec<T>{}, best.worst);
    };
    for (; begin < end && is_hungry(); begin += kCpuLeaf) {
      scan(points + begin * dims(), dims(), 1, int(lesser<int64_t>(kCpuLeaf, end - begin)),
           [&](int i) { return int32_t(begin + i); });
    }
  }

  void write(const Results<T> results, int64_t kept, int64_t cloud_start) {
    best.finish();
    if constexpr (std::is_same_v<Collector, PackedLists>) {
      best.write(results, query_rows, lanes, cloud_start);
    } else {
      for (int lane = 0; lane < lanes; ++lane) {
        int32_t count = 0;
        for (int64_t slot = 0; slot < kept; ++slot) {
          const int32_t row = best.row(lane, slot);
          results.put(query_rows[lane] * results.k + slot, best.distance(lane, slot), row,
                      cloud_start);
          count += row != kNoPoint;
        }
        results.counts[query_rows[lane]] = count;
      }
    }
    for (int lane = 0; kept < results.k && lane < lanes; ++lane) {
      for (int64_t slot = kept; slot < results.k; ++slot) {
        results.put(query_rows[lane] * results.k + slot, 0, kNoPoint, 0);
      }
    }
  }
};

template <class T>
struct Search {
  Context context;
  In offsets, queries, query_order, query_offsets;
  T limit;
  Results<T> results;

  // No list needs more slots than the largest cloud has points.
  int64_t slots() const {
    const int64_t* starts = offsets.as<int64_t>();
    int64_t largest = 1;
    for (int64_t b = 1; b < offsets.shape[0]; ++b) {
      largest = greater(largest, starts[b] - starts[b - 1]);
    }
    return lesser(results.k, largest);
  }

  // The tree's order scatters a group's results, and the next group's queries, over the memory.
  FLEXNET_INLINE void fetch_ahead(int64_t begin, int64_t count) const {
    const int32_t* order = query_order.as<int32_t>();
    const T* points = queries.as<T>();
    for (int64_t i = begin; order && i < begin + count; ++i) {
      const int64_t next = order[lesser(i + count, queries.shape[0] - 1)];
      __builtin_prefetch(points + next * queries.shape[1], 0, 2);
      __builtin_prefetch(results.distances + order[i] * results.k, 1, 2);
      if (results.rows) __builtin_prefetch(results.rows + order[i] * results.k, 1, 2);
    }
  }

  // Calls `visit(group, cloud)` for each group of queries, and writes what it collected.
  template <int kNorm, int kDims, class Collector, class Visit>
  void run(Visit visit) const {
    const Runs groups(query_offsets, kLanes<T>);
    const int64_t* starts = offsets.as<int64_t>();
    const int64_t kept = slots(), total = groups.total(queries.shape[0]);
    const int64_t grain = std::clamp<int64_t>(total / (16 * context.threads), 1, 128);
    parallel_for(context, total, grain, [&](int64_t first, int64_t last) {
      Group<T, kNorm, kDims, Collector> group(kept, int(queries.shape[1]));
      for (int64_t run = first; run < last; ++run) {
        const int64_t cloud = groups.cloud_of(run), begin = groups.first_row(cloud, run);
        const int64_t count = lesser<int64_t>(kLanes<T>, groups.offsets[cloud + 1] - begin);
        if (count <= 0) continue;
        fetch_ahead(begin, count);
        if (group.start(queries.as<T>(), query_order.as<int32_t>(), begin, int(count), limit) &&
            starts[cloud] < starts[cloud + 1]) {
          visit(group, cloud);
        }
        group.write(results, kept, starts[cloud]);
      }
    });
  }

  // `tree_of(cloud)` gives a CloudTree.
  template <int kNorm, int kDims, class TreeOf>
  void one_by_one(TreeOf tree_of) const {
    const Runs rows(query_offsets, 1);
    const int64_t* starts = offsets.as<int64_t>();
    const int64_t kept = slots();
    parallel_for(context, rows.total(queries.shape[0]), 32, [&](int64_t first, int64_t last) {
      LoneSearch<T, kNorm, kDims> search(kept, int(queries.shape[1]));
      for (int64_t run = first; run < last; ++run) {
        const int64_t cloud = rows.cloud_of(run), row = rows.first_row(cloud, run);
        if (row >= rows.offsets[cloud + 1]) continue;
        search.run(tree_of(cloud), queries.as<T>(), row, limit, results, starts[cloud]);
      }
    });
  }

  template <class Visit>
  void nearest(int norm, Visit visit) const {
    using Lists = std::conditional_t<std::is_same_v<T, float>, PackedLists, PairedLists>;
    if (norm == kBall) {
      if (slots() > kLongestSortedList) return run<kBall, 0, Heaps<T>>(visit);
      return queries.shape[1] == 3 ? run<kBall, 3, Lists>(visit) : run<kBall, 0, Lists>(visit);
    }
    if (slots() > kLongestSortedList) {
      return norm == 1 ? run<1, 0, Heaps<T>>(visit) : run<2, 0, Heaps<T>>(visit);
    }
    if (norm == 1) return run<1, 0, Lists>(visit);
    if (queries.shape[1] == 2) return run<2, 2, Lists>(visit);
    queries.shape[1] == 3 ? run<2, 3, Lists>(visit) : run<2, 0, Lists>(visit);
  }
};

}  // namespace

void knn_tree_search(Context context, In coords, In order, In boxes, In firsts, In offsets,
                     In queries, In query_order, In query_offsets, int norm, double limit,
                     Out distances, Out indices, Out counts) {
  with_float(queries, [&](auto zero) {
    using T = decltype(zero);
    const Runs leaves(offsets, kCpuLeaf);
    const Results<T> results(distances, indices, counts);
    const Search<T> search{context,       offsets,  queries, query_order,
                           query_offsets, T(limit), results};
    auto tree_of = [&](int64_t cloud) {
      const int64_t start = leaves.offsets[cloud], node = 2 * leaves.first(cloud);
      return CloudTree<T>{coords.as<T>() + start,      coords.shape[1],
                          order.as<int32_t>() + start, boxes.as<T>() + node * boxes.shape[1],
                          firsts.as<int32_t>() + node, leaves.offsets[cloud + 1] - start};
    };
    if (!query_order && norm == 2) {
      if (queries.shape[1] == 3) return search.template one_by_one<2, 3>(tree_of);
      return search.template one_by_one<2, 0>(tree_of);
    }
    search.nearest(norm, [&](auto& group, int64_t cloud) {
      const int64_t own_leaf = (group.first - leaves.offsets[cloud]) / kCpuLeaf;
      group.search_tree(tree_of(cloud), query_order.data == order.data ? own_leaf : -1);
    });
  });
}

void knn_look_up(Context context, In coords, In order, In boxes, In firsts, In queries,
                 Out distances, Out indices, Out counts) {
  int64_t points[] = {0, order.shape[0]}, rows[] = {0, queries.shape[0]};
  knn_tree_search(context, coords, order, boxes, firsts, {points, DType::i64, {2}}, queries, {},
                  {rows, DType::i64, {2}}, 2, INFINITY, distances, indices, counts);
}

void knn_brute_search(Context context, In points, In offsets, In queries, In query_offsets,
                      int norm, double limit, Out distances, Out indices, Out counts) {
  with_float(queries, [&](auto zero) {
    using T = decltype(zero);
    const int64_t* starts = offsets.as<int64_t>();
    const Results<T> results(distances, indices, counts);
    const Array unordered;
    const Search<T> search{context, offsets, queries, unordered, query_offsets, T(limit), results};
    search.nearest(norm, [&](auto& group, int64_t cloud) {
      group.search_all(points.as<T>(), starts[cloud], starts[cloud + 1]);
    });
  });
}

void ball_search(Context context, In points, In offsets, In queries, In query_offsets, double limit,
                 Out distances, Out indices, Out counts) {
  with_float(queries, [&](auto zero) {
    using T = decltype(zero);
    const int64_t* starts = offsets.as<int64_t>();
    const Results<T> results(distances, indices, counts, -1);
    const Array unordered;
    const Search<T> search{context, offsets, queries, unordered, query_offsets, T(limit), results};
    search.template run<2, 0, FirstComers<T>>([&](auto& group, int64_t cloud) {
      group.search_all(points.as<T>(), starts[cloud], starts[cloud + 1]);
    });
  });
}

}  // namespace flexnet
