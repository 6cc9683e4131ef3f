// Ways to keep the best K of a vector of queries, one query per lane. A collector has:
//   worst                 per lane, the distance that a candidate must not exceed
//   offer(d, rows, n)     takes n candidates, each with a vector of distances
//   distance(lane, slot), row(lane, slot)   the result, valid after finish()
#pragma once

#include <algorithm>

#include "common/simd.h"
#include "knn/layout.h"

namespace flexnet {

// float32. A distance's bits above a row make a 64-bit key that orders like a positive double,
// so min and max alone keep a list sorted, ties included.
class PackedLists {
  using Bits = Vec<uint64_t>;
  using Keys = Vec<double>;
  static constexpr uint64_t kHigh = ~uint64_t{0} << 32;
  static constexpr uint64_t kBias = uint64_t{1} << 52;  // keeps keys clear of denormals
  int64_t k, used = 0;  // slots from `used` on are still empty in every lane
  Buffer<Keys> keys;    // (2, K): even lanes, then odd lanes

  static FLEXNET_INLINE Keys pack(Vec<float> distances, int32_t row, int odd) {
    const Bits bits = (Bits)distances;
    return (Keys)((odd ? bits & kHigh : bits << 32) + (kBias + uint32_t(row)));
  }
  static FLEXNET_INLINE void order(Keys& a, Keys& b) {
    const Keys low = lesser(a, b);
    b = greater(a, b), a = low;
  }
  uint64_t key(int lane, int64_t slot) const {
    uint64_t bits;
    std::memcpy(&bits, reinterpret_cast<const char*>(&keys[lane % 2 * k + slot]) + lane / 2 * 8, 8);
    return bits - kBias;
  }

  // N candidates sink through the list together, so that it is loaded and stored once.
  template <int N>
  FLEXNET_INLINE void insert(const Vec<float>* distances, const int32_t* rows) {
    Keys sinking[2][N];
    FLEXNET_UNROLL for (int i = 0; i < N; ++i) {
      // NaN must not win: give it the bits just above infinity.
      const Vec<float> beyond = (Vec<float>)splat<int32_t>(0x7f800001);
      const Vec<float> clean = distances[i] <= worst ? distances[i] : beyond;
      sinking[0][i] = pack(clean, rows[i], 0), sinking[1][i] = pack(clean, rows[i], 1);
    }
    Keys *even = keys.data(), *odd = even + k;
    for (int64_t slot = 0, slots = used = lesser(k, used + N); slot < slots; ++slot) {
      Keys a = even[slot], b = odd[slot];
      FLEXNET_UNROLL for (int i = 0; i < N; ++i) order(a, sinking[0][i]), order(b, sinking[1][i]);
      even[slot] = a, odd[slot] = b;
    }
  }

 public:
  Vec<float> worst;
  explicit PackedLists(int64_t k) : k(k), keys(2 * k) {}

  void reset(float limit) {
    worst = splat(limit), used = 0;
    std::fill(keys.begin(), keys.end(), pack(worst, kNoPoint, 0));
  }
  FLEXNET_INLINE void offer(const Vec<float>* distances, const int32_t* rows, int n) {
    constexpr int kTogether = kVectorRegisters / 8;
    int i = 0;
    for (; i + kTogether <= n; i += kTogether) insert<kTogether>(distances + i, rows + i);
    for (; i < n; ++i) insert<1>(distances + i, rows + i);
    const Bits even = (Bits)keys[k - 1] - kBias, odd = (Bits)keys[2 * k - 1] - kBias;
    worst = (Vec<float>)(even >> 32 | (odd & kHigh));
  }
  int32_t worst_row(int lane) const { return row(lane, k - 1); }
  void finish() {}
  int32_t row(int lane, int64_t slot) const { return int32_t(key(lane, slot)); }
  float distance(int lane, int64_t slot) const {
    const uint32_t bits = uint32_t(key(lane, slot) >> 32);
    float value;
    std::memcpy(&value, &bits, 4);
    return value;
  }
};

// float64: distances and rows side by side, compared in that order.
class PairedLists {
  int64_t k;
  Buffer<Vec<double>> distances, rows;

 public:
  Vec<double> worst;
  explicit PairedLists(int64_t k) : k(k), distances(k), rows(k) {}

  void reset(double limit) {
    worst = splat(limit);
    std::fill(distances.begin(), distances.end(), worst);
    std::fill(rows.begin(), rows.end(), splat<double>(kNoPoint));
  }
  FLEXNET_INLINE void offer(const Vec<double>* offered, const int32_t* offered_rows, int n) {
    for (int i = 0; i < n; ++i) {
      Vec<double> d = offered[i], r = splat<double>(offered_rows[i]);
      for (int64_t slot = 0; slot < k; ++slot) {
        const Vec<double> held = distances[slot], held_row = rows[slot];
        const auto wins = (d < held) | ((d == held) & (r < held_row));
        distances[slot] = wins ? d : held, rows[slot] = wins ? r : held_row;
        d = wins ? held : d, r = wins ? held_row : r;
      }
    }
    worst = distances[k - 1];
  }
  int32_t worst_row(int lane) const { return row(lane, k - 1); }
  void finish() {}
  int32_t row(int lane, int64_t slot) const { return int32_t(rows[slot][lane]); }
  double distance(int lane, int64_t slot) const { return distances[slot][lane]; }
};

// Large K, where a sorted list's K steps per candidate lose to a heap's log K.
template <class T>
class Heaps {
  using Entry = std::pair<T, int32_t>;
  int64_t k;
  std::vector<Entry> entries;  // (lanes, K)

 public:
  Vec<T> worst;
  explicit Heaps(int64_t k) : k(k), entries(k * kLanes<T>) {}

  void reset(T limit) {
    worst = splat(limit);
    std::fill(entries.begin(), entries.end(), Entry{limit, kNoPoint});
  }
  void offer(const Vec<T>* distances, const int32_t* rows, int n) {
    for (int i = 0; i < n; ++i) {
      for (unsigned lanes = at_most(distances[i], worst); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const Entry entry{distances[i][lane], rows[i]};
        Entry* heap = &entries[lane * k];
        if (!(entry < heap[0])) continue;
        std::pop_heap(heap, heap + k);
        heap[k - 1] = entry;
        std::push_heap(heap, heap + k);
        worst[lane] = heap[0].first;
      }
    }
  }
  int32_t worst_row(int lane) const { return entries[lane * k].second; }
  void finish() {
    for (auto heap = entries.begin(); heap != entries.end(); heap += k) std::sort(heap, heap + k);
  }
  int32_t row(int lane, int64_t slot) const { return entries[lane * k + slot].second; }
  T distance(int lane, int64_t slot) const { return entries[lane * k + slot].first; }
};

// Ball query: the first K that come strictly within the limit.
template <class T>
class FirstComers {
  int64_t k, filled[kLanes<T>];
  std::vector<std::pair<T, int32_t>> entries;  // (lanes, K)

 public:
  Vec<T> worst;
  explicit FirstComers(int64_t k) : k(k), entries(k * kLanes<T>) {}

  void reset(T limit) {
    worst = splat(limit);
    std::fill(filled, filled + kLanes<T>, 0);
  }
  void offer(const Vec<T>* distances, const int32_t* rows, int n) {
    for (int i = 0; i < n; ++i) {
      for (unsigned lanes = below(distances[i], worst); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        entries[lane * k + filled[lane]] = {distances[i][lane], rows[i]};
        if (++filled[lane] == k) worst[lane] = -1;
      }
    }
  }
  void finish() {}
  int32_t row(int lane, int64_t slot) const {
    return slot < filled[lane] ? entries[lane * k + slot].second : kNoPoint;
  }
  T distance(int lane, int64_t slot) const { return entries[lane * k + slot].first; }
};

}  // namespace flexnet
