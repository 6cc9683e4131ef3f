#include <algorithm>

#include "common/matmul_cpu.h"
#include "common/parallel.h"
#include "flex_conv/flex_conv.h"
#include "flex_conv/moments_cpu.h"
#include "flex_conv/row_order_cpu.h"

namespace flexnet {
namespace {

constexpr int64_t kTileRows = 48;  // their moments are multiplied while still in cache
constexpr int kPrefetchRows = 2;

// Rows per piece of work: one piece for each part of `partials`, where there are any.
int64_t piece_rows(Context context, int64_t rows, In partials) {
  if (partials) return greater<int64_t>(1, ceil_div(rows, partials.shape[0]));
  return std::clamp<int64_t>(rows / (8 * context.threads * kTileRows), 1, 16) * kTileRows;
}

// A counting sort in which each thread takes a stretch of the table and has its own counters.
template <class Counter>
void reverse(Context context, In table, Out rows, Out starts) {
  const int64_t count = table.shape[0], width = table.shape[1], sources = starts.shape[0] - 1;
  const int32_t* indices = table.as<int32_t>();
  int32_t* reversed = rows.as<int32_t>();
  int64_t* begins = starts.as<int64_t>();
  const int64_t edges = count * width, parts = edges < 32768 ? 1 : lesser(context.threads, 4);
  const int64_t grain = greater<int64_t>(1, ceil_div(count, parts));
  std::vector<Counter> counters(parts * (sources + 1));  // the last counts nothing
  auto each_edge = [&](auto visit) {
    parallel_for(context, count, grain, [=, &counters](int64_t first, int64_t last) {
      Counter* own = counters.data() + first / grain * (sources + 1);
      auto counter_of = [=](int64_t edge) {
        return own + lesser<int64_t>(uint32_t(indices[lesser(edge, edges - 1)]), sources);
      };
      for (int64_t row = first; row < last; ++row) {
        for (int64_t edge = row * width; edge < (row + 1) * width; ++edge) {
          if (uint32_t(indices[edge]) < sources) visit(row, edge, own[indices[edge]], counter_of);
        }
      }
    });
  };
  each_edge([](int64_t, int64_t, Counter& counter, auto) { ++counter; });
  Counter total = 0;
  for (int64_t j = 0; j < sources; ++j) {
    begins[j] = total;
    for (int64_t part = 0; part < parts; ++part) {
      total += std::exchange(counters[part * (sources + 1) + j], total);
    }
  }
  begins[sources] = total;
  const bool is_large = width > 1 && edges > (1 << 20);
  each_edge([=](int64_t row, int64_t edge, Counter& next, auto counter_of) {
    if (is_large) {  // in a shuffled cloud, each of the two would wait for memory
      __builtin_prefetch(counter_of(edge + 64));
      __builtin_prefetch(reversed + *counter_of(edge + 32), 1);
    }
    reversed[next++] = int32_t(row);
  });
  std::fill(reversed + total, reversed + edges, -1);
}

}  // namespace

void flex_depthwise(Context context, In features, In positions, In centers, In indices, In starts,
                    In weights, Out out, In partner, Out partials) {
  with_float(features, [&](auto zero) {
    using T = decltype(zero);
    const Moments<T> moments(features, positions, centers, indices, starts);
    const int64_t grain = piece_rows(context, moments.rows, partials);
    std::vector<int32_t> order;
    if (is_shuffled(moments)) order = z_order(moments.centers, moments.rows, moments.dims);
    parallel_for(context, moments.rows, grain, [&, moments](int64_t begin, int64_t end) {
      const int64_t channels = moments.channels;
      const T *factors = weights.as<T>(), *partners = partner.as<T>();
      T *results = out.as<T>(), *sums = partials.as<T>();
      if (sums) sums += begin / grain * (moments.dims + 1) * channels;
      const bool scattered = moments.scattered(begin, end);
      const int32_t* sorted = order.empty() ? nullptr : order.data();
      auto row_at = [&](int64_t at) { return sorted ? sorted[lesser(at, moments.rows - 1)] : at; };
      for (int64_t at = begin; at < end; ++at) {
        const int64_t row = row_at(at), later = row_at(at + kPrefetchRows);
        if (scattered || sorted) moments.prefetch(later);
        if (sorted) {
          moments.prefetch_edges(row_at(at + 4 * kPrefetchRows), row_at(at + 8 * kPrefetchRows));
          if (results) prefetch(results + later * channels, channels);
          if (sums) prefetch(partners + later * channels, channels);
        }
        moments.gather(row, [&](int p, int64_t c, Vec<T> moment, auto lanes) {
          if (results) {
            T* result = results + row * channels + c;
            const Vec<T> term = moment * load_some(factors + p * channels + c, lanes);
            store_some(result, p ? term + load_some(result, lanes) : term, lanes);
          }
          if (sums) {
            T* sum = sums + p * channels + c;
            const Vec<T> term = moment * load_some(partners + row * channels + c, lanes);
            store_some(sum, term + load_some(sum, lanes), lanes);
          }
        });
      }
    });
  });
}

void flex_dense(Context context, In features, In positions, In centers, In indices, In starts,
                In weights, Out out, In partner, Out partials) {
  with_float(features, [&](auto zero) {
    using T = decltype(zero);
    const Moments<T> moments(features, positions, centers, indices, starts);
    const int64_t depth = weights.shape[0], outputs = weights.shape[1];
    // An odd number of cache lines per row keeps a tile's rows out of each other's cache sets.
    const int64_t stride = (ceil_div(depth * sizeof(T), 64) | 1) * 64 / sizeof(T);
    const int64_t grain = piece_rows(context, moments.rows, partials);
    parallel_for(context, moments.rows, grain, [&, moments](int64_t begin, int64_t end) {
      Buffer<T> buffer(kTileRows * stride);
      T* tile = buffer.data();
      const bool scattered = moments.scattered(begin, end);
      for (int64_t first = begin; first < end; first += kTileRows) {
        const int64_t rows = lesser(kTileRows, end - first);
        for (int64_t r = 0; r < rows; ++r) {
          if (scattered) moments.prefetch(first + r + kPrefetchRows);
          moments.gather(first + r, [&](int p, int64_t c, Vec<T> moment, auto lanes) {
            store_some(tile + r * stride + p * moments.channels + c, moment, lanes);
          });
        }
        if (out) {
          T* results = out.as<T>() + first * outputs;
          Product<T, false>{tile, stride, 1, weights.as<T>(), outputs, results, outputs, depth}.run(
              rows, outputs);
        }
        if (partials) {
          const int64_t width = partner.shape[1];
          T* sums = partials.as<T>() + begin / grain * width * depth;
          Product<T, true>{
              partner.as<T>() + first * width, 1, width, tile, stride, sums, depth, rows}
              .run(width, depth);
        }
      }
    });
  });
}

void reverse_graph(Context context, In table, Out rows, Out starts) {
  if (rows.shape[0] <= UINT32_MAX) return reverse<uint32_t>(context, table, rows, starts);
  reverse<int64_t>(context, table, rows, starts);
}

bool are_rows(Context context, In indices, int64_t sources) {
  std::atomic<bool> all{true};
  parallel_for(context, indices.shape[0], 1 << 18, [&](int64_t begin, int64_t end) {
    const int32_t* values = indices.as<int32_t>();
    uint32_t most = 0;
    for (int64_t i = begin; i < end; ++i) most = greater(most, uint32_t(values[i]) + 1);
    if (most > sources) all = false;
  });
  return all;
}

}  // namespace flexnet
