// Farthest-point sampling, with a block per cloud.
#include <cmath>

#include "common/launch.cuh"
#include "sampling/pruning.h"
#include "sampling/sampling.h"

namespace flexnet {
namespace {

constexpr int kMostThreads = 1024;

template <class T>
struct Farthest {
  T distance;              // -1 where there is no point left
  int32_t row, place = 0;  // `place` is in a tree's order

  __device__ void take(Farthest other) {
    if (other.distance > distance || (other.distance == distance && other.row < row)) *this = other;
  }
  __device__ void over_warp() {
    for (int step = kWarp / 2; step; step /= 2) {
      take({__shfl_xor_sync(kAllLanes, distance, step), __shfl_xor_sync(kAllLanes, row, step),
            __shfl_xor_sync(kAllLanes, place, step)});
    }
  }
  // Every thread gets the block's farthest.
  __device__ void over_block() {
    Farthest* of_warps = shared_memory<Farthest>();
    over_warp();
    __syncthreads();  // the last round's entries have been read
    if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = *this;
    __syncthreads();
    *this = of_warps[threadIdx.x % kWarp % (blockDim.x / kWarp)];
    over_warp();
  }
};

template <class T>
__global__ void __launch_bounds__(kMostThreads, 1)
    farthest_kernel(const T* all_points, const int64_t* wanted, const int64_t* starts,
                    int64_t clouds, int64_t n, int dims, int64_t k, T* all_nearest,
                    int64_t* indices) {
  FLEXNET_EACH_BLOCK(cloud, clouds) {
    const T* points = all_points + cloud * n * dims;
    T* nearest = all_nearest + cloud * n;  // a thread touches only its own entries
    Farthest<T> next{-1, 0};
    for (int64_t i = threadIdx.x; i < n; i += blockDim.x) {
      const bool finite = all_finite(points + i * dims, dims);
      nearest[i] = finite ? T(INFINITY) : T(-1);
      if (finite) next.take({T(i == starts[cloud]), int32_t(i)});
    }
    for (int64_t taken = 0; taken < lesser(k, wanted[cloud]); ++taken) {
      next.over_block();
      if (next.distance < 0) break;
      const int64_t latest = next.row;
      if (threadIdx.x == 0) indices[cloud * k + taken] = latest;
      next = {-1, 0};
      for (int64_t i = threadIdx.x; i < n; i += blockDim.x) {
        T distance = 0;
        for (int d = 0; d < dims; ++d) {
          const T difference = points[i * dims + d] - points[latest * dims + d];
          distance += difference * difference;
        }
        nearest[i] = distance = i == latest ? T(-1) : lesser(distance, nearest[i]);
        next.take({distance, int32_t(i)});
      }
    }
  }
}

constexpr int kTreeThreads = 512;

// Each thread keeps to its own leaves, and passes over those that a pick cannot reach.
template <class T>
__global__ void __launch_bounds__(kTreeThreads, 1)
    tree_farthest_kernel(const Pruning<T> all, const Runs leaves, const int64_t* wanted,
                         const int64_t* starts, const int64_t* firsts, int64_t* chosen) {
  FLEXNET_EACH_BLOCK(b, leaves.clouds) {
    const Pruning<T> cloud = all.of_cloud(leaves, b);
    Farthest<T> next{-1, 0};
    for (int64_t place = threadIdx.x; place < cloud.count; place += blockDim.x) {
      const int32_t row = cloud.order[place];
      const bool usable = cloud.coords[place] == cloud.coords[place];
      if (usable) next.take({T(row == starts[b]), row, int32_t(place)});
    }
    for (int64_t leaf = threadIdx.x; leaf < leaves.count(b); leaf += blockDim.x) {
      cloud.template update_leaf<kGpuLeaf>(leaf, -1);
    }
    for (int64_t taken = 0; taken < wanted[b]; ++taken) {
      next.over_block();
      if (next.distance < 0) break;
      if (threadIdx.x == 0) chosen[firsts[b] + taken] = next.row;
      const int64_t pick = next.place;
      next = {-1, 0};
      for (int64_t leaf = threadIdx.x; leaf < leaves.count(b); leaf += blockDim.x) {
        if (leaf == pick / kGpuLeaf || !cloud.is_out_of_reach(2 * leaf, pick)) {
          cloud.template update_leaf<kGpuLeaf>(leaf, pick);
        }
        const int32_t place = cloud.peak_places[2 * leaf];
        next.take({cloud.peaks[2 * leaf], cloud.order[place], place});
      }
    }
  }
}

}  // namespace

void tree_farthest_points(Context context, In coords, In order, In boxes, In offsets, In wanted,
                          In starts, In firsts, Out nearest, Out peaks, Out peak_places,
                          Out chosen) {
  with_float(coords, [&](auto zero) {
    using T = decltype(zero);
    const Runs leaves(offsets, kGpuLeaf);
    const int64_t usual = 1 + coords.shape[1] / leaves.clouds / kGpuLeaf;
    const int threads = int(lesser<int64_t>(kTreeThreads, ceil_div(usual, kWarp) * kWarp));
    launch<tree_farthest_kernel<T>>(
        context, leaves.clouds, threads, threads / kWarp * sizeof(Farthest<T>),
        Pruning<T>(coords, order, boxes, nearest, peaks, peak_places), leaves, wanted.as<int64_t>(),
        starts.as<int64_t>(), firsts.as<int64_t>(), chosen.as<int64_t>());
  });
}

void farthest_points(Context context, In points, In wanted, In starts, Out nearest, Out indices) {
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    const int64_t clouds = points.shape[0], n = points.shape[1];
    const int threads = int(lesser<int64_t>(kMostThreads, ceil_div(n, 4 * kWarp) * kWarp));
    launch<farthest_kernel<T>>(context, clouds, threads, threads / kWarp * sizeof(Farthest<T>),
                               points.as<T>(), wanted.as<int64_t>(), starts.as<int64_t>(), clouds,
                               n, int(points.shape[2]), indices.shape[1], nearest.as<T>(),
                               indices.as<int64_t>());
  });
}

}  // namespace flexnet
