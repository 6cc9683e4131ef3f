// The collector for float32, as described in collectors_cpu.h. A distance's bits above a row make
// a 64-bit key that orders like a positive double, so min and max alone sort, ties included.
#pragma once

#include <algorithm>

#include "knn/layout.h"
#include "knn/networks_cpu.h"

namespace flexnet {

class PackedLists {
  using Bits = Vec<uint64_t>;
  using Keys = Vec<double>;
  using Ints = Vec<int32_t>;
  static constexpr int W = kLanes<float>, kBatch = 8, kLongestNetwork = 32;
  static constexpr uint64_t kHigh = ~uint64_t{0} << 32;
  static constexpr uint64_t kBias = uint64_t{1} << 52;  // keeps keys clear of denormals
  int64_t k, size;
  Buffer<Keys> keys;                   // (2, size): even lanes, then odd lanes
  Keys waiting[2][kBatch + kCpuLeaf];  // candidates, until there are enough for a batch
  int count = 0;

  static FLEXNET_INLINE Keys pack(Vec<float> distances, int32_t row, int odd) {
    const Bits bits = (Bits)distances;
    return (Keys)((odd ? bits & kHigh : bits << 32) + (kBias + uint32_t(row)));
  }
  FLEXNET_INLINE Vec<float> distances_in(int64_t slot) const {
    const Bits even = (Bits)keys[slot] - kBias, odd = (Bits)keys[size + slot] - kBias;
    return (Vec<float>)(even >> 32 | (odd & kHigh));
  }
  FLEXNET_INLINE Ints rows_in(int64_t slot) const {
    return (Ints)(((Bits)keys[slot] & ~kHigh) | (Bits)keys[size + slot] << 32);
  }

  template <int kSize>
  static __attribute__((noinline)) void merge(Keys* list, const Keys* batch) {
    Keys others[kBatch];
    FLEXNET_UNROLL for (int i = 0; i < kBatch; ++i) others[i] = batch[i];
    keep_lowest<kSize, kBatch>(list, others);
  }

  // Through a long list, candidates sink together, so that it is loaded and stored once.
  static __attribute__((noinline)) void sink(Keys* list, int64_t size, const Keys* batch) {
    Keys others[kBatch];
    FLEXNET_UNROLL for (int i = 0; i < kBatch; ++i) others[i] = batch[i];
    for (int64_t slot = 0; slot < size; ++slot) {
      Keys held = list[slot];
      FLEXNET_UNROLL for (int i = 0; i < kBatch; ++i) put_in_order(held, others[i]);
      list[slot] = held;
    }
  }

  FLEXNET_INLINE void take_batch() {
    count -= kBatch;
    for (int odd = 0; odd < 2; ++odd) {
      Keys *list = keys.data() + odd * size, *batch = waiting[odd] + count;
      switch (size) {
        case 4:
          merge<4>(list, batch);
          break;
        case 8:
          merge<8>(list, batch);
          break;
        case 12:
          merge<12>(list, batch);
          break;
        case 16:
          merge<16>(list, batch);
          break;
        case 24:
          merge<24>(list, batch);
          break;
        case 32:
          merge<32>(list, batch);
          break;
        default:
          sink(list, size, batch);
      }
    }
    worst = distances_in(k - 1);
  }

 public:
  Vec<float> worst;
  explicit PackedLists(int64_t k)
      : k(k),
        size(k <= 16                ? ceil_div(k, 4) * 4
             : k <= kLongestNetwork ? ceil_div(k, 8) * 8
                                    : k),
        keys(2 * size) {}

  void reset(float limit) {
    worst = splat(limit), count = 0;
    std::fill(keys.begin(), keys.end(), pack(worst, kNoPoint, 0));
  }
  FLEXNET_INLINE void offer(const Vec<float>* distances, const int32_t* rows, int n) {
    // NaN must not win: give it the bits just above infinity.
    const Vec<float> beyond = (Vec<float>)splat<int32_t>(0x7f800001), most = worst;
    Keys *even = waiting[0] + count, *odd = waiting[1] + count;
    for (int i = 0; i < n; ++i) {
      const Vec<float> clean = distances[i] <= most ? distances[i] : beyond;
      even[i] = pack(clean, rows[i], 0), odd[i] = pack(clean, rows[i], 1);
    }
    for (count += n; count >= kBatch;) take_batch();
  }
  int32_t worst_row(int lane) const { return rows_in(k - 1)[lane]; }
  void finish() {
    if (count == 0) return;
    for (; count < kBatch; ++count) waiting[0][count] = waiting[1][count] = splat<double>(INFINITY);
    take_batch();
  }

  // The first K results of each lane, as `Results::put` would write them.
  void write(const Results<float> results, const int64_t* queries, int lanes,
             int64_t cloud_start) const {
    const bool packed = results.rows;
    Ints counts{};
    for (int64_t first = 0; first < k; first += W) {
      const int slots = int(lesser<int64_t>(W, k - first));
      Vec<float> distances[W];
      Ints rows[W];
      FLEXNET_UNROLL for (int i = 0; i < W; ++i) {
        const int64_t slot = first + lesser(i, slots - 1);
        const Ints found = rows_in(slot) != kNoPoint;
        counts -= i < slots ? found : Ints{};
        distances[i] = found ? distances_in(slot) : splat(packed ? INFINITY : 0.f);
        rows[i] = found ? rows_in(slot) - int32_t(packed ? 0 : cloud_start)
                        : splat<int32_t>(packed ? -1 : results.local_padding);
      }
      transpose(distances), transpose(rows);
      for (int lane = 0; lane < lanes; ++lane) {
        const int64_t at = queries[lane] * results.k + first;
        store_some(results.distances + at, distances[lane], slots);
        if (packed) store_some(results.rows + at, rows[lane], slots);
        for (int i = 0; !packed && i < slots; ++i) results.local[at + i] = rows[lane][i];
      }
    }
    for (int lane = 0; lane < lanes; ++lane) results.counts[queries[lane]] = counts[lane];
  }
};

}  // namespace flexnet
