// Ways to keep the best K of a vector of queries, one query per lane. A collector has:
//   worst                 per lane, the distance that a candidate must not exceed
//   offer(d, rows, n)     takes n candidates, each with a vector of distances
//   distance(lane, slot), row(lane, slot)   the result, valid after finish()
#pragma once

#include <algorithm>

#include "common/simd.h"
#include "knn/layout.h"

namespace flexnet {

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
