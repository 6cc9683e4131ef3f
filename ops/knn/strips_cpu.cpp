// Each point's own neighbours, without a tree. A group of queries, one in each lane, sorts all the
// points in a box around it without a branch. A query that this leaves in doubt searches alone.
#include "knn/strips_cpu.h"

#include "common/parallel.h"
#include "knn/compress_cpu.h"
#include "knn/knn.h"
#include "knn/layout.h"
#include "knn/networks_cpu.h"

namespace flexnet {
namespace {

constexpr int kMostNeighbors = 16;
constexpr float kSlack = 1.0001f;  // on a radius, for rounding

// All distances here are squared.
template <class T, int kDims>
class LoneQuery {
  static constexpr int W = kLanes<T>, kMostRanked = 32;
  using Row = LaneInt<T>;
  const Strips<T, kDims>& strips;
  Buffer<T> distances;
  Buffer<Row> rows;
  int count = 0;

  void gather(const T* query, T reach) {
    const T radius = std::sqrt(reach) * kSlack;
    const int32_t first = strips.cell(query[1] - radius, 1);
    const int32_t last = strips.cell(query[1] + radius, 1);
    const int32_t last_strip = strips.cell(query[0] + radius, 0);
    const T* coords = strips.coords.get();
    const Row* all_rows = strips.rows.get();
    const int64_t stride = strips.stride;
    int found = 0;
    for (int64_t strip = strips.cell(query[0] - radius, 0); strip <= last_strip; ++strip) {
      const int32_t begin = strips.start(strip, first), end = strips.start(strip, last + 1);
      if (const size_t most = found + end - begin + kMostRanked; most > rows.size()) {
        distances.resize(2 * most), rows.resize(2 * most);
      }
      T* kept = distances.data();
      Row* kept_rows = rows.data();
      for (int64_t at = begin; at < end; at += W) {
        Vec<T> sum = axis_cost<2>(query[0] - load(coords + at));
        for (int d = 1; d < kDims; ++d) {
          sum += axis_cost<2>(query[d] - load(coords + d * stride + at));
        }
        const unsigned near = at_most(sum, splat(reach));
        store(kept + found, compressed_lanes(sum, near));
        store(kept_rows + found, compressed_lanes(load(all_rows + at), near));
        found += __builtin_popcount(near);
      }
    }
    count = found;
  }

  // Each one's place in the order is how many come before it.
  template <int kCount>
  void rank(int32_t* ranked) const {
    constexpr int V = kCount / W;
    Vec<Row> places[V] = {};
    for (int i = 0; i < count; ++i) {
      const Vec<T> other = splat(distances[i]);
      FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
        const Vec<T> own = load(&distances[v * W]);
        places[v] -= (other < own) | ((other == own) & (rows[i] < load(&rows[v * W])));
      }
    }
    for (int i = 0; i < count; ++i) ranked[places[i / W][i % W]] = int32_t(rows[i]);
  }

  void sort(int32_t* ranked) const {
    std::vector<std::pair<T, Row>> all(count);
    for (int i = 0; i < count; ++i) all[i] = {distances[i], rows[i]};
    std::partial_sort(all.begin(), all.begin() + kMostNeighbors, all.end());
    for (int i = 0; i < kMostNeighbors; ++i) ranked[i] = int32_t(all[i].second);
  }

 public:
  explicit LoneQuery(const Strips<T, kDims>& strips) : strips(strips) {}

  // For the point at that place in the strips. It tries a `guess` before the full `reach`.
  void search(int64_t at, T guess, T reach, int k, int32_t* neighbors) {
    T query[kDims];
    for (int d = 0; d < kDims; ++d) query[d] = strips.coords[d * strips.stride + at];
    for (T tried = guess;; tried *= 2) {
      gather(query, lesser(tried, reach));
      if (count >= k || tried >= reach) break;
    }
    int32_t ranked[kMostRanked];
    std::fill_n(ranked, kMostNeighbors, -1);
    count > kMostRanked       ? sort(ranked)
    : count > kMostRanked / 2 ? rank<kMostRanked>(ranked)
                              : rank<kMostRanked / 2>(ranked);
    std::copy_n(ranked, k, neighbors);
  }
};

// A key has a distance's leading bits as a float, above the number of its candidate. The lists hold
// kSize, which is more than K, so that a tie for the last place shows.
template <class T, int kDims, int kSize>
class GroupSearch {
  static constexpr int W = kLanes<float>, kBatch = 8, kMostBatches = 128;
  static constexpr int32_t kNumber = kBatch * kMostBatches - 1;
  static constexpr double kShortShare = 0.1;  // of the queries, for which a box may be too small
  using Values = Vec<T, W>;
  using Keys = Vec<int32_t>;
  const Strips<T, kDims>& strips;
  const T limit;
  const int k;
  int32_t* const table;
  LoneQuery<T, kDims> lone{strips};
  double margin;  // around a group. It follows the density, and changes no result.
  Values queries[kDims];
  Keys keys[kSize];
  int32_t box[2][2];  // the first and last strip, and cell
  int32_t batches[kMostBatches] = {};

  // False if the box has too many points for the keys.
  bool sort_box() {
    const T* coords = strips.coords.get();
    const int64_t stride = strips.stride;
    std::fill_n(keys, kSize, splat<int32_t>(0x7f800000));
    int count = 0;
    for (int64_t strip = box[0][0]; strip <= box[0][1]; ++strip) {
      const int32_t end = strips.start(strip, box[1][1] + 1);
      for (int32_t at = strips.start(strip, box[1][0]); at < end; at += kBatch) {
        if (count == kMostBatches) return false;
        batches[count++] = at;
      }
    }
    Keys numbers{};
    for (int batch = 0; batch < count; ++batch) {
      const T* points = coords + batches[batch];
      Keys others[kBatch];
      FLEXNET_UNROLL for (int i = 0; i < kBatch; ++i, numbers += 1) {
        Values sum = axis_cost<2>(queries[0] - points[i]);
        for (int d = 1; d < kDims; ++d) sum += axis_cost<2>(queries[d] - points[d * stride + i]);
        others[i] = ((Keys) __builtin_convertvector(sum, Vec<float>) & ~kNumber) | numbers;
      }
      keep_lowest<kSize, kBatch>(keys, others);
    }
    return true;
  }

  // The lanes whose `reach` leaves the box.
  Keys outgrow_box(Values reach) const {
    Values radius;
    for (int lane = 0; lane < W; ++lane) radius[lane] = std::sqrt(reach[lane]) * kSlack;
    Keys outside{};
    for (int axis = 0; axis < 2; ++axis) {
      auto cells = [&](Values at) { return __builtin_convertvector(strips.place(at, axis), Keys); };
      outside |= cells(queries[axis] - radius) < box[axis][0];
      outside |= cells(queries[axis] + radius) > box[axis][1];
    }
    return outside;
  }

  void search_group(int64_t strip, int64_t first, int lanes) {
    for (int d = 0; d < kDims; ++d) {
      const T* values = &strips.coords[d * strips.stride + first];
      queries[d] = load<T, W>(values);
      for (int lane = lanes; lane < W; ++lane) queries[d][lane] = values[0];
    }
    const int32_t across = int32_t(margin / strips.strip_width + 0.5);
    box[0][0] = int32_t(greater<int64_t>(strip - across, 0));
    box[0][1] = int32_t(lesser<int64_t>(strip + across, strips.sides[0] - 1));
    box[1][0] = strips.cell(T(queries[1][0] - margin), 1);
    box[1][1] = strips.cell(T(queries[1][lanes - 1] + margin), 1);
    const bool is_sorted = sort_box();
    Keys in_doubt = splat<int32_t>(is_sorted ? 0 : -1);

    const Keys last = (Keys)splat(float(limit)) | kNumber;
    for (int slot = 0; slot < k; ++slot) {
      const Keys own = keys[slot] | kNumber;
      in_doubt |= (own == last) | ((own < last) & (own == (keys[slot + 1] | kNumber)));
    }
    const Keys beyond = lesser(keys[k - 1] | kNumber, last) + 1;
    const Values reach =
        lesser(__builtin_convertvector((Vec<float>)beyond, Values), limit - Values{});
    const Keys is_short = outgrow_box(reach);
    int shorts = 0;
    for (int lane = 0; lane < lanes; ++lane) {
      int32_t* neighbors = table + int64_t(strips.rows[first + lane]) * k;
      if (in_doubt[lane] | is_short[lane]) {
        lone.search(first + lane, T(2.5 * margin * margin), reach[lane], k, neighbors);
        shorts -= is_short[lane];
        continue;
      }
      for (int slot = 0; slot < k; ++slot) {
        const int32_t key = keys[slot][lane], number = key & kNumber;
        const int32_t row = int32_t(strips.rows[batches[number / kBatch] + number % kBatch]);
        neighbors[slot] = key < last[0] ? row : -1;
      }
    }
    const double radius = std::sqrt(limit);
    margin *= is_sorted ? 1 + 0.05 * (shorts - kShortShare * lanes) / W : 0.9;
    margin = std::clamp(margin, radius / 16, radius + strips.strip_width);
  }

 public:
  GroupSearch(const Strips<T, kDims>& strips, T limit, Out table)
      : strips(strips),
        limit(limit),
        k(int(table.shape[1])),
        table(table.as<int32_t>()),
        margin(std::sqrt(limit) / 3) {}

  void search_strip(int64_t strip) {
    const int64_t end = strips.start(strip, strips.sides[1]);
    for (int64_t first = strips.start(strip, 0); first < end; first += W) {
      for (int64_t at = first; at < lesser(first + W, end); ++at) {
        __builtin_prefetch(table + int64_t(strips.rows[at]) * k, 1);
      }
      search_group(strip, first, int(lesser<int64_t>(W, end - first)));
    }
  }
};

template <class T, int kDims, int kSize>
bool search_clouds(Context context, In points, In offsets, T limit, Out table) {
  constexpr int kStripsTogether = 8;
  const int64_t count = offsets.shape[0] - 1, *starts = offsets.as<int64_t>();
  std::vector<Strips<T, kDims>> clouds(count);
  std::atomic<bool> are_sheets{true};
  parallel_for(context, count, 1, [&](int64_t cloud, int64_t) {
    const int64_t first = starts[cloud], n = starts[cloud + 1] - first;
    if (n && !clouds[cloud].build(points.as<T>() + first * kDims, n, first, std::sqrt(limit))) {
      are_sheets = false;
    }
  });
  if (!are_sheets) return false;
  std::vector<std::pair<const Strips<T, kDims>*, int32_t>> pieces;
  for (const auto& cloud : clouds) {
    for (int32_t strip = 0; strip < cloud.sides[0]; strip += kStripsTogether) {
      pieces.push_back({&cloud, strip});
    }
  }
  parallel_for(context, pieces.size(), 1, [&](int64_t piece, int64_t) {
    const auto [cloud, first] = pieces[piece];
    GroupSearch<T, kDims, kSize> search(*cloud, limit, table);
    for (int32_t strip = first; strip < lesser(first + kStripsTogether, cloud->sides[0]); ++strip) {
      search.search_strip(strip);
    }
  });
  return true;
}

}  // namespace

bool knn_in_strips(Context context, In points, In offsets, double limit, Out table) {
  const int64_t dims = points.shape[1], k = table.shape[1];
  const bool are_all_in_clouds = offsets.as<int64_t>()[offsets.shape[0] - 1] == points.shape[0];
  if (!are_all_in_clouds || k < 1 || !(limit > 1e-18)) return false;
  return with_float(points, [&](auto zero) {
    using T = decltype(zero);
    auto search = dims == 2 && k < 10   ? search_clouds<T, 2, 10>
                  : dims == 3 && k < 13 ? search_clouds<T, 3, 13>
                  : dims == 3 && k < 17 ? search_clouds<T, 3, kMostNeighbors + 1>
                                        : nullptr;
    return search && search(context, points, offsets, T(limit), table);
  });
}

}  // namespace flexnet
