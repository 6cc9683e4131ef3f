// Searches with a warp per 32 queries. The warp walks the tree together, so it never diverges.
#include "knn/collectors.cuh"
#include "knn/knn.h"
#include "knn/scanner.cuh"

namespace flexnet {
namespace {

constexpr int kThreads = 64;

template <class T>
struct Search {
  const T* points;  // (N, D), or a tree's coords (D, N)
  const int32_t *order, *firsts;
  const T* boxes;
  int64_t rows;
  Runs leaves, groups;
  const T* queries;
  const int32_t* query_order;
  int64_t query_rows;
  int dims, norm;
  T limit;
  Results<T> results;

  FLEXNET_SHARED int64_t blocks() const {
    return ceil_div(groups.total(query_rows) * kWarp, kThreads);
  }
};

// One lane's query. A lane past the end of its cloud repeats the last one, and writes nothing.
struct Lane {
  int64_t cloud, row;
  bool exists, in_used_warp;

  template <class T>
  __device__ Lane(const Search<T>& search, int64_t block) {
    const int64_t group = (block * kThreads + threadIdx.x) / kWarp;
    cloud = search.groups.cloud_of(group);
    const int64_t begin = search.groups.first_row(cloud, group),
                  end = search.groups.offsets[cloud + 1];
    row = begin + threadIdx.x % kWarp;
    exists = row < end, in_used_warp = begin < end;
    row = lesser(row, end - 1);
    if (in_used_warp && search.query_order) row = search.query_order[row];
  }
};

template <class T, class Scan, class List>
__device__ __forceinline__ void walk_tree(const Search<T>& s, int64_t cloud, const Scan& scanner,
                                          List& best) {
  const int64_t start = s.leaves.offsets[cloud], size = s.leaves.offsets[cloud + 1] - start;
  const int64_t base = 2 * s.leaves.first(cloud);
  auto is_wanted = [&](Node node, T& gap, T& to_center) {
    scanner.measure_box(s.boxes + (base + node.id()) * 2 * s.dims, gap, to_center);
    return __any_sync(kAllLanes, scanner.live && best.wants(gap, s.firsts[base + node.id()]));
  };
  // Lane i holds entry i of the stack.
  Node held{0, int32_t(s.leaves.count(cloud))};
  for (int depth = size > 0; depth--;) {
    Node node{__shfl_sync(kAllLanes, held.low, depth), __shfl_sync(kAllLanes, held.high, depth)};
    T gaps[2], centers[2];
    bool going = is_wanted(node, gaps[0], centers[0]);
    while (going && !node.is_leaf()) {
      const bool left = is_wanted(node.left(), gaps[0], centers[0]);
      const bool right = is_wanted(node.right(), gaps[1], centers[1]);
      const bool nearer = gaps[1] < gaps[0] || (gaps[1] == gaps[0] && centers[1] < centers[0]);
      const int votes = __popc(__ballot_sync(kAllLanes, scanner.live && nearer));
      const int voters = __popc(__ballot_sync(kAllLanes, scanner.live));
      const bool right_first = right && (!left || 2 * votes > voters);
      if (left && right && scanner.lane == depth++) held = right_first ? node.left() : node.right();
      node = right_first ? node.right() : node.left();
      going = left || right;
    }
    if (!going) continue;
    const int64_t begin = start + int64_t(node.low) * kGpuLeaf;
    const int n = int(lesser<int64_t>(kGpuLeaf, start + size - begin));
    scanner.scan(s.points + begin, 1, s.rows, n, s.order[begin + lesser(scanner.lane, n - 1)],
                 best);
  }
}

// Goes through the cloud in storage order, for as long as `hungry()` holds in some lane.
template <class T, class Scan, class Collector, class Hungry>
__device__ __forceinline__ void walk_all(const Search<T>& s, int64_t cloud, const Scan& scanner,
                                         Collector& best, Hungry hungry) {
  const int64_t end = s.leaves.offsets[cloud + 1];
  for (int64_t begin = s.leaves.offsets[cloud]; begin < end; begin += kWarp) {
    if (!__any_sync(kAllLanes, scanner.live && hungry())) break;
    const int n = int(lesser<int64_t>(kWarp, end - begin));
    scanner.scan(s.points + begin * s.dims, s.dims, 1, n, int32_t(begin + scanner.lane), best);
  }
}

// More than K neighbours take several passes, each starting after the last one found.
template <class T, int K, bool kSmall, bool kTree>
__global__ void __launch_bounds__(kThreads, 1) nearest_kernel(const Search<T> s) {
  FLEXNET_EACH_BLOCK(block, s.blocks()) {
    const Lane lane(s, block);
    if (!lane.in_used_warp) continue;
    Scanner<T, kSmall> scanner(s.queries + lane.row * s.dims, lane.exists, s.dims, s.norm, s.limit);
    SortedList<T, K> best;
    best.floor = {T(-1), 0};
    int32_t count = 0;
    for (int64_t done = 0; done < s.results.k; done += K) {
      const int wanted = int(lesser<int64_t>(K, s.results.k - done));
      best.reset(wanted, s.limit);
      if constexpr (kTree) {
        walk_tree(s, lane.cloud, scanner, best);
      } else {
        walk_all(s, lane.cloud, scanner, best, [] { return true; });
      }
      const int64_t at = lane.row * s.results.k + done - (K - wanted);
#pragma unroll
      for (int i = 0; i < K; ++i) {
        if (!lane.exists || i < K - wanted) continue;
        s.results.put(at + i, best.slots[i].distance, best.slots[i].row,
                      s.leaves.offsets[lane.cloud]);
        count += best.slots[i].row != kNoPoint;
      }
      best.floor = best.slots[K - 1];
      scanner.live &= best.floor.row != kNoPoint;
    }
    if (lane.exists) s.results.counts[lane.row] = count;
  }
}

template <class T, bool kSmall>
__global__ void __launch_bounds__(kThreads) ball_kernel(const Search<T> s) {
  FLEXNET_EACH_BLOCK(block, s.blocks()) {
    const Lane lane(s, block);
    if (!lane.in_used_warp) continue;
    const Scanner<T, kSmall> scanner(s.queries + lane.row * s.dims, lane.exists, s.dims, 2,
                                     s.limit);
    FirstComers<T> found{s.results, lane.row * s.results.k, s.leaves.offsets[lane.cloud], s.limit,
                         0};
    walk_all(s, lane.cloud, scanner, found, [&] { return found.count < s.results.k; });
    if (!lane.exists) continue;
    for (int64_t i = found.count; i < s.results.k; ++i) s.results.put(found.at + i, 0, kNoPoint, 0);
    s.results.counts[lane.row] = found.count;
  }
}

template <class T, bool kSmall>
constexpr size_t kStagedBytes = sizeof(typename Scanner<T, kSmall>::Staged) * kThreads / kWarp;

template <class T, int K, bool kTree>
void launch_list(Context context, const Search<T>& s) {
  if (s.dims <= 3) {
    launch<nearest_kernel<T, K, true, kTree>>(context, s.blocks(), kThreads, kStagedBytes<T, true>,
                                              s);
  } else {
    launch<nearest_kernel<T, K, false, kTree>>(context, s.blocks(), kThreads,
                                               kStagedBytes<T, false>, s);
  }
}

template <bool kTree, class T>
void launch_nearest(Context context, const Search<T>& s) {
  if constexpr (sizeof(T) == 4) {
    if (s.results.k <= 8) return launch_list<T, 8, kTree>(context, s);
    if (s.results.k > 16) return launch_list<T, 32, kTree>(context, s);
  }
  launch_list<T, 16, kTree>(context, s);
}

template <class T>
Search<T> search_of(In points, In offsets, In queries, In query_offsets, int norm, double limit,
                    Results<T> results) {
  return {points.as<T>(),
          nullptr,
          nullptr,
          nullptr,
          0,
          Runs(offsets, kGpuLeaf),
          Runs(query_offsets, kWarp),
          queries.as<T>(),
          nullptr,
          queries.shape[0],
          int(queries.shape[1]),
          norm,
          T(limit),
          results};
}

}  // namespace

void knn_tree_search(Context context, In coords, In order, In boxes, In firsts, In offsets,
                     In queries, In query_order, In query_offsets, int norm, double limit,
                     Out distances, Out indices, Out counts) {
  with_float(queries, [&](auto zero) {
    using T = decltype(zero);
    auto s = search_of<T>(coords, offsets, queries, query_offsets, norm, limit,
                          {distances, indices, counts});
    s.order = order.as<int32_t>(), s.firsts = firsts.as<int32_t>(), s.boxes = boxes.as<T>();
    s.rows = coords.shape[1], s.query_order = query_order.as<int32_t>();
    launch_nearest<true>(context, s);
  });
}

void knn_brute_search(Context context, In points, In offsets, In queries, In query_offsets,
                      int norm, double limit, Out distances, Out indices, Out counts) {
  with_float(queries, [&](auto zero) {
    using T = decltype(zero);
    launch_nearest<false>(context, search_of<T>(points, offsets, queries, query_offsets, norm,
                                                limit, {distances, indices, counts}));
  });
}

void ball_search(Context context, In points, In offsets, In queries, In query_offsets, double limit,
                 Out distances, Out indices, Out counts) {
  with_float(queries, [&](auto zero) {
    using T = decltype(zero);
    const auto s = search_of<T>(points, offsets, queries, query_offsets, 2, limit,
                                {distances, indices, counts, -1});
    if (s.dims <= 3) {
      launch<ball_kernel<T, true>>(context, s.blocks(), kThreads, kStagedBytes<T, true>, s);
    } else {
      launch<ball_kernel<T, false>>(context, s.blocks(), kThreads, kStagedBytes<T, false>, s);
    }
  });
}

}  // namespace flexnet
