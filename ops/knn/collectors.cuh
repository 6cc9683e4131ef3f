// What one thread keeps of the candidates that it is offered.
#pragma once

#include "common/launch.cuh"
#include "knn/layout.h"

namespace flexnet {

// Orders by distance, then by row. Neither distance may be NaN.
template <class T>
struct Candidate {
  T distance;
  int32_t row;

  __device__ __forceinline__ bool operator<(Candidate other) const {
    if constexpr (sizeof(T) == 4) return key() < other.key();
    return distance < other.distance || (distance == other.distance && row < other.row);
  }
  // Floats from 0 up are ordered as their bits are, which saves an instruction.
  __device__ __forceinline__ int64_t key() const {
    return int64_t(uint64_t(uint32_t(__float_as_int(distance))) << 32 | uint32_t(row));
  }
};

// The best K after `floor`, sorted. Every index is a constant, so the list stays in registers.
template <class T, int K>
struct SortedList {
  Candidate<T> slots[K], floor;

  // Slots beyond the `wanted` ones lie at the front and cannot be displaced.
  __device__ __forceinline__ void reset(int wanted, T limit) {
#pragma unroll
    for (int i = 0; i < K; ++i) slots[i] = {i < K - wanted ? T(-1) : limit + T(0), kNoPoint};
  }
  __device__ __forceinline__ bool may_want(T distance) const {
    return distance <= slots[K - 1].distance;
  }
  __device__ __forceinline__ bool wants(T distance, int32_t row) const {
    return may_want(distance) && Candidate<T>{distance, row} < slots[K - 1];
  }
  __device__ __forceinline__ void offer(T distance, int32_t row) {
    const Candidate<T> offered{distance, row};
    if (!wants(distance, row) || !(floor < offered)) return;
    bool below = true;  // whether `offered` comes before slot i
#pragma unroll
    for (int i = K - 1; i > 0; --i) {
      const bool further = offered < slots[i - 1];
      if (below) slots[i] = further ? slots[i - 1] : offered;
      below = further;
      if (i % 8 == 0 && !below) return;
    }
    if (below) slots[0] = offered;
  }
};

// Ball query: writes the first K that come strictly within the limit.
template <class T>
struct FirstComers {
  Results<T> results;
  int64_t at, cloud_start;
  T limit;
  int32_t count;

  __device__ __forceinline__ bool may_want(T distance) const {
    return distance < limit && count < results.k;
  }
  __device__ __forceinline__ void offer(T distance, int32_t row) {
    if (may_want(distance)) results.put(at + count++, distance, row, cloud_start);
  }
};

}  // namespace flexnet
