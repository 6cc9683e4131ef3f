// Scans a cloud with a whole warp for each query. With a thread for each, a few thousand queries
// would leave most of a GPU idle. Lane i holds the i-th nearest so far.
#include "knn/collectors.cuh"
#include "knn/knn.h"

namespace flexnet {
namespace {

constexpr int kThreads = 128;

template <class T>
struct PaddedSearch {
  const T *queries, *points;
  const int64_t *query_lengths, *lengths;
  int64_t clouds, query_rows, rows;  // the last two in each cloud
  int dims, norm;
  Results<T> results;

  FLEXNET_SHARED int64_t blocks() const { return ceil_div(clouds * query_rows * kWarp, kThreads); }

  __device__ T distance(const T* query, const T* point) const {
    T sum = 0;
    for (int d = 0; d < dims; ++d) {
      sum += norm == 1 ? axis_cost<1>(query[d] - point[d]) : axis_cost<2>(query[d] - point[d]);
    }
    return sum;
  }
};

template <class T>
__device__ Candidate<T> from_lane(Candidate<T> own, int lane) {
  return {__shfl_sync(kAllLanes, own.distance, lane), __shfl_sync(kAllLanes, own.row, lane)};
}

// More than 32 neighbours take several passes, each starting after the last one found.
template <class T>
__global__ void __launch_bounds__(kThreads) by_warps_kernel(const PaddedSearch<T> s) {
  const int lane = threadIdx.x % kWarp;
  FLEXNET_EACH_BLOCK(block, s.blocks()) {
    const int64_t row = (block * kThreads + threadIdx.x) / kWarp, cloud = row / s.query_rows;
    if (cloud >= s.clouds) continue;
    const T *query = s.queries + row * s.dims, *points = s.points + cloud * s.rows * s.dims;
    const bool is_padding = s.query_lengths && row % s.query_rows >= s.query_lengths[cloud];
    int64_t size = s.lengths ? s.lengths[cloud] : s.rows;
    if (is_padding || !all_finite(query, s.dims)) size = 0;
    Candidate<T> floor{T(-1), 0};
    int32_t count = 0;
    for (int64_t done = 0; done < s.results.k; done += kWarp) {
      const int wanted = int(lesser<int64_t>(kWarp, s.results.k - done));
      Candidate<T> held{T(INFINITY), kNoPoint}, worst = held;
      for (int64_t begin = 0; begin < size; begin += kWarp) {
        const T* point = points + lesser(begin + lane, size - 1) * s.dims;
        const Candidate<T> own{s.distance(query, point), int32_t(begin + lane)};
        const bool is_better = own.distance <= worst.distance && begin + lane < size &&
                               own < worst && floor < own && all_finite(point, s.dims);
        unsigned marks = __ballot_sync(kAllLanes, is_better);
        if (!marks) continue;
        for (; marks; marks &= marks - 1) {
          const Candidate<T> offered = from_lane(own, __ffs(marks) - 1);
          const Candidate<T> before = from_lane(held, greater(lane - 1, 0));
          if (offered < held) held = lane && offered < before ? before : offered;
        }
        worst = from_lane(held, wanted - 1);
      }
      if (lane < wanted) s.results.put(row * s.results.k + done + lane, held.distance, held.row, 0);
      count += __popc(__ballot_sync(kAllLanes, lane < wanted && held.row != kNoPoint));
      floor = worst;
      if (floor.row == kNoPoint) size = 0;
    }
    if (lane == 0) s.results.counts[row] = count;
  }
}

}  // namespace

void knn_by_warps(Context context, In queries, In points, In query_lengths, In lengths, int norm,
                  Out distances, Out indices, Out counts) {
  with_float(queries, [&](auto zero) {
    using T = decltype(zero);
    const PaddedSearch<T> s{queries.as<T>(),
                            points.as<T>(),
                            query_lengths.as<int64_t>(),
                            lengths.as<int64_t>(),
                            queries.shape[0],
                            queries.shape[1],
                            points.shape[1],
                            int(queries.shape[2]),
                            norm,
                            {distances, indices, counts, 0, 2}};
    launch<by_warps_kernel<T>>(context, s.blocks(), kThreads, 0, s);
  });
}

}  // namespace flexnet
