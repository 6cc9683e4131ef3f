// A hash table of occupied cells that many threads fill at once, on a CPU or a GPU.
//
// A slot holds the first row of a cell, its leader. Cells are compared as floats, so that no
// extent can overflow a packed key. Include this after the `for_each` of the device.
#pragma once

#include <cmath>
#include <cstring>

#include "sampling/sampling.h"

namespace flexnet {

// Returns what the slot held before.
FLEXNET_SHARED int32_t swap_if(int32_t* slot, int32_t expected, int32_t value) {
#ifdef __CUDA_ARCH__
  return atomicCAS(slot, expected, value);
#elif defined(__CUDACC__)
  return expected;  // nvcc's pass for the host, which never calls this
#else
  __atomic_compare_exchange_n(slot, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
#endif
}

template <class T>
struct CellTable {
  const T* points;
  const int64_t* offsets;
  int32_t* slots;  // -1 where free; a power of two of them, and more than there are rows
  int64_t clouds, mask;
  int dims;
  T size;

  CellTable(In points, In offsets, double size, In slots)
      : points(points.as<T>()),
        offsets(offsets.as<int64_t>()),
        slots(slots.as<int32_t>()),
        clouds(offsets.shape[0] - 1),
        mask(slots.shape[0] - 1),
        dims(int(points.shape[1])),
        size(T(size)) {}

  FLEXNET_SHARED T cell(int64_t row, int d) const {
    return std::floor(points[row * dims + d] / size) + T(0);  // the sum turns -0 into 0
  }

  // -1 for a row that is left out: one after the last cloud, or one that is not finite.
  FLEXNET_SHARED int64_t cloud_of(int64_t row) const {
    if (row >= offsets[clouds]) return -1;
    for (int d = 0; d < dims; ++d) {
      if (const T value = cell(row, d); value - value != 0) return -1;
    }
    return cloud_holding(offsets, clouds, row);
  }

  // The slot of the cell with the coordinates `wanted(d)`, or else a free one. With a `row` to
  // insert, it takes that free slot.
  template <class Wanted>
  FLEXNET_SHARED int32_t* find(int64_t cloud, Wanted wanted, int32_t row = -1) const {
    uint64_t hash = uint64_t(cloud);
    for (int d = 0; d < dims; ++d) {
      const T value = wanted(d);
      uint64_t word = 0;
      memcpy(&word, &value, sizeof(T));
      hash = (hash ^ hash >> 29 ^ word ^ word >> 32) * 0x9e3779b97f4a7c15u;
    }
    for (int64_t at = int64_t(hash >> 32) & mask;; at = (at + 1) & mask) {
      const int32_t held = row < 0 ? slots[at] : swap_if(slots + at, -1, row);
      bool same = offsets[cloud] <= held && held < offsets[cloud + 1];
      for (int d = 0; same && d < dims; ++d) same = cell(held, d) == wanted(d);
      if (same || held < 0) return slots + at;
    }
  }

  struct Shifted {
    const CellTable& table;
    int64_t row;
    int x, y;
    FLEXNET_SHARED T operator()(int d) const {
      return table.cell(row, d) + T(d == 0 ? x : d == 1 ? y : 0);
    }
  };
};

template <class T>
struct InsertCell {
  CellTable<T> table;

  FLEXNET_SHARED void operator()(int64_t row) const {
    const int64_t cloud = table.cloud_of(row);
    if (cloud < 0) return;
    const int32_t own = int32_t(row);
    int32_t* slot = table.find(cloud, typename CellTable<T>::Shifted{table, row, 0, 0}, own);
    for (int32_t held = INT32_MAX; held > own;) held = swap_if(slot, held, own);
  }
};

// For each row, the leaders of the `width` x `width` cells around its own, or -1.
template <class T>
struct FindLeaders {
  CellTable<T> table;
  int width;
  int32_t* leaders;

  FLEXNET_SHARED void operator()(int64_t row) const {
    const int64_t cloud = table.cloud_of(row);
    for (int i = 0; i < width * width; ++i) {
      const typename CellTable<T>::Shifted near{table, row, i / width - width / 2,
                                                i % width - width / 2};
      leaders[row * width * width + i] = cloud < 0 ? -1 : *table.find(cloud, near);
    }
  }
};

void cell_leaders(Context context, In points, In offsets, double size, Out slots, Out leaders) {
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    const CellTable<T> table(points, offsets, size, slots);
    const int width = leaders.shape[1] == 9 ? 3 : 1;
    for_each(context, points.shape[0], InsertCell<T>{table});
    for_each(context, points.shape[0], FindLeaders<T>{table, width, leaders.as<int32_t>()});
  });
}

}  // namespace flexnet
