// The shapes of as many neighbourhoods at once as a vector has lanes.
#include "pooling/geometry.h"

#include <algorithm>

#include "common/parallel.h"
#include "common/simd.h"
#include "pooling/pooling.h"
#include "pooling/rows_cpu.h"

namespace flexnet {
namespace {

template <class T>
FLEXNET_INLINE Vec<T> gather(const T* values, Vec<LaneInt<T>> places) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4)
    return _mm512_mask_i32gather_ps(Vec<T>{}, 0xffff, (__m512i)places, values, 4);
#endif
  Vec<T> result;
  FLEXNET_UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) result[lane] = values[places[lane]];
  return result;
}

template <class T>
void describe_rows(const T* positions, Graph graph, int64_t first, T* out) {
  constexpr int W = kLanes<T>, kValues = Spread<T>::kValues;
  Rows<T> own;
  for (int lane = 0; lane < W; ++lane) own[lane] = first + lane;
  auto axis = [&](int d, Rows<T> rows) { return gather(positions + d, 3 * rows); };
  const Vec<T> x = axis(0, own), y = axis(1, own), z = axis(2, own);
  Spread<T, Vec<T>> spread;
  for (int64_t slot = 0; slot < graph.width; slot += W) {
    const int slots = int(lesser<int64_t>(W, graph.width - slot));
    Rows<T> table[W];
    FLEXNET_UNROLL for (int lane = 0; lane < W; ++lane) {
      table[lane] = load_rows<T>(graph.indices + (first + lane) * graph.width + slot, slots);
    }
    transpose(table);
    for (int i = 0; i < slots; ++i) {
      const auto present = (table[i] >= 0) & (table[i] < LaneInt<T>(graph.sources));
      const Rows<T> rows = present ? table[i] : own;
      spread.add(axis(0, rows) - x, axis(1, rows) - y, axis(2, rows) - z,
                 present ? splat(T(1)) : Vec<T>{});
    }
  }
  Vec<T> values[kValues];
  spread.describe(values);
  for (int part = 0; part < kValues; part += W) {
    Vec<T> square[W];
    std::copy_n(values + part, W, square);
    transpose(square);
    for (int lane = 0; lane < W; ++lane) store(out + (first + lane) * kValues + part, square[lane]);
  }
}

}  // namespace

void local_geometry(Context context, In positions, In indices, Out out) {
  with_float(positions, [&](auto zero) {
    using T = decltype(zero);
    const Graph graph(indices, Array{}, positions.shape[0]);
    const LocalGeometry<T> single{positions.as<T>(), graph, out.as<T>()};
    const bool places_fit = 3 * positions.shape[0] < INT32_MAX;
    parallel_for(context, out.shape[0], 1024, [&](int64_t row, int64_t end) {
      for (; places_fit && row + kLanes<T> <= end; row += kLanes<T>) {
        describe_rows(single.positions, graph, row, single.out);
      }
      for (; row < end; ++row) single(row);
    });
  });
}

}  // namespace flexnet
