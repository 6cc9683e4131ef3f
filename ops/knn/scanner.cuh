// Measures a warp's 32 queries, one per lane, against 32 points staged in shared memory.
#pragma once

#include "common/launch.cuh"
#include "knn/knn.h"
#include "knn/layout.h"

namespace flexnet {

// kSmall: up to three axes, held in registers. Otherwise, any number, 16 at a time. Missing axes
// are zeros, which change no bit of a distance.
template <class T, bool kSmall>
struct Scanner {
  static constexpr int kAxes = kSmall ? 4 : 16;
  struct Staged {
    Pack<T, kAxes> points[kWarp];
    int32_t rows[kWarp];
    T sums[kSmall ? 1 : kWarp][kWarp];  // by point, then lane
  };

  Staged& staged;
  const T* query;
  bool live;  // false in a lane without a finite query
  int dims, norm, lane;
  T own[3], reach;

  __device__ Scanner(const T* query, bool exists, int dims, int norm, T reach)
      : staged(shared_memory<Staged>()[threadIdx.x / kWarp]),
        query(query),
        live(exists && all_finite(query, dims)),
        dims(dims),
        norm(norm),
        lane(threadIdx.x % kWarp),
        reach(reach) {
#pragma unroll
    for (int d = 0; d < 3; ++d) own[d] = kSmall && d < dims ? query[d] : T(0);
  }

  __device__ __forceinline__ T cost(T difference) const {
    return norm == 1 ? axis_cost<1>(difference) : axis_cost<2>(difference);
  }

  __device__ __forceinline__ T counted(T distance) const {
    return norm == kBall && distance <= reach ? T(0) : distance;
  }

  // The distance to a box, and, to choose between boxes that both hold the query, to its centre.
  __device__ __forceinline__ void measure_box(const T* box, T& gap, T& to_center) const {
    gap = to_center = 0;
    auto add = [&](int d, T value) {
      const T low = box[d], high = box[dims + d];
      gap += cost(value - lesser(high, greater(low, value)));
      to_center += axis_cost<2>(value - (low + high) / 2);
    };
    if constexpr (kSmall) {
#pragma unroll
      for (int d = 0; d < 3; ++d) {
        if (d < dims) add(d, own[d]);
      }
    } else {
      for (int d = 0; d < dims; ++d) add(d, query[d]);
    }
    gap = counted(gap);
  }

  // Axis d of point i < n is points[i * step + d * axis_step]. Lane i brings that point's `row`.
  template <class Collector>
  __device__ __forceinline__ void scan(const T* points, int64_t step, int64_t axis_step, int n,
                                       int32_t row, Collector& best) const {
    for (int first = 0; first < (kSmall ? 1 : dims); first += kAxes) {
      Pack<T, kAxes> point;
#pragma unroll
      for (int d = 0; d < kAxes; ++d) {
        point[d] =
            lane < n && first + d < dims ? points[lane * step + (first + d) * axis_step] : T(0);
      }
      __syncwarp();  // the last points have been read
      staged.points[lane] = point, staged.rows[lane] = row;
      __syncwarp();
      if constexpr (!kSmall) add_axes(first, n);
    }
    // Taking a point is slow, and the warp waits for any lane that does. So each lane first marks
    // the points that it may want, and then all go through their own marks at the same time.
    unsigned marks = norm == 2 ? marked<true>(n, best) : marked<false>(n, best);
    for (marks = live ? marks : 0; marks; marks &= marks - 1) {
      const int i = __ffs(marks) - 1;
      best.offer(distance_to<false>(i), staged.rows[i]);
    }
  }

  template <bool kPlainSquare>
  __device__ __forceinline__ T distance_to(int i) const {
    T distance;
    if constexpr (kSmall) {
      const Pack<T, kAxes> point = staged.points[i];
      auto axis = [&](int d) {
        return kPlainSquare ? axis_cost<2>(own[d] - point[d]) : cost(own[d] - point[d]);
      };
      distance = axis(0) + axis(1) + axis(2);
    } else {
      distance = staged.sums[i][lane];
    }
    return kPlainSquare ? distance : counted(distance);
  }

  template <bool kPlainSquare, class Collector>
  __device__ __forceinline__ unsigned marked(int n, const Collector& best) const {
    unsigned marks = 0;
#pragma unroll 1
    for (int first = 0; first < n; first += 8) {
      unsigned eight = 0;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (best.may_want(distance_to<kPlainSquare>(first + i))) eight |= 1u << i;
      }
      marks |= eight << first;
    }
    return marks & kAllLanes >> (kWarp - n);
  }

  __device__ __forceinline__ void add_axes(int first, int n) const {
    T values[kAxes];
#pragma unroll
    for (int d = 0; d < kAxes; ++d) values[d] = first + d < dims ? query[first + d] : T(0);
    for (int i = 0; i < n; ++i) {
      const Pack<T, kAxes> point = staged.points[i];
      T sum = first ? staged.sums[i][lane] : T(0);
#pragma unroll
      for (int d = 0; d < kAxes; ++d) sum += cost(values[d] - point[d]);
      staged.sums[i][lane] = sum;
    }
  }
};

}  // namespace flexnet
