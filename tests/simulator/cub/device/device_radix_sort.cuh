// CUB's stable sort of pairs, on the host. Like CUB's, its result may be in either buffer.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace cub {

template <class T>
struct DoubleBuffer {
  T *current = nullptr, *other = nullptr;
  T* Current() const { return current; }
};

struct DeviceRadixSort {
  template <class Key, class Value>
  static cudaError_t SortPairs(void* scratch, size_t& bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, int64_t count, int first_bit,
                               int end_bit, cudaStream_t) {
    constexpr size_t kNeeded = 100;
    if (!scratch) return bytes = kNeeded, 0;
    std::memset(scratch, 0, kNeeded);
    for (int bit = first_bit; bit < end_bit; bit += 8) {
      const Key mask = ((Key{1} << std::min(8, end_bit - bit)) - 1) << bit;
      std::vector<int64_t> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
        return (keys.current[a] & mask) < (keys.current[b] & mask);
      });
      for (int64_t i = 0; i < count; ++i) {
        keys.other[i] = keys.current[order[i]], values.other[i] = values.current[order[i]];
      }
      std::swap(keys.current, keys.other), std::swap(values.current, values.other);
    }
    return 0;
  }
};

}  // namespace cub
