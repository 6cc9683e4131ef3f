// An order in which rows that follow each other share their neighbours, and so find them in cache.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "flex_conv/inputs.h"

namespace flexnet {

// Whether most neighbours of a row lie further apart in memory than a cache reaches.
template <class T>
bool is_shuffled(const MomentInputs<T>& inputs) {
  constexpr int64_t kSamples = 64, kCacheBytes = 4 << 20;
  const int64_t far = kCacheBytes / (sizeof(T) * greater<int64_t>(inputs.channels, 1));
  if (inputs.graph.sources < 8 * far) return false;
  int64_t jumps = 0, steps = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int64_t row = sample * inputs.rows / kSamples, begin = inputs.graph.begin(row);
    for (int64_t edge = begin + 1; edge < lesser(inputs.graph.end(row), begin + 16); ++edge) {
      const int64_t here = inputs.graph.indices[edge], before = inputs.graph.indices[edge - 1];
      jumps += std::abs(here - before) > far, ++steps;
    }
  }
  return 2 * jumps > steps;
}

// The rows of `points` (rows, dims) along a Z curve through 256 cells on each of three axes.
template <class T>
std::vector<int32_t> z_order(const T* points, int64_t rows, int dims) {
  const int axes = lesser(dims, 3);
  T lows[3], extent = 0;
  for (int d = 0; d < axes; ++d) {  // from quantiles, so that an outlier squeezes nothing
    std::vector<T> sample;
    for (int64_t row = 0; row < rows; row += 1 + rows / 512) {
      if (std::isfinite(points[row * dims + d])) sample.push_back(points[row * dims + d]);
    }
    if (sample.empty()) return {};
    std::sort(sample.begin(), sample.end());
    lows[d] = sample[sample.size() / 128];
    extent = greater(extent, sample[sample.size() - 1 - sample.size() / 128] - lows[d]);
  }
  uint32_t spread[256] = {};
  for (int cell = 0; cell < 256; ++cell) {
    for (int bit = 0; bit < 8; ++bit) spread[cell] |= (cell >> bit & 1) << 3 * bit;
  }
  // A counting sort by the low half of each code, and then by the high half.
  constexpr int kHalfBits = 12, kBins = 1 << kHalfBits;
  std::vector<uint32_t> codes(rows), low_starts(kBins + 1), high_starts(kBins + 1);
  const T scale = 256 / extent;
  for (int64_t row = 0; row < rows; ++row) {
    uint32_t code = 0;
    for (int d = 0; d < axes; ++d) {
      const T cell = (points[row * dims + d] - lows[d]) * scale;
      code |= spread[cell > 0 ? int(lesser(cell, T(255))) : 0] << d;
    }
    codes[row] = code, ++low_starts[code % kBins + 1], ++high_starts[code / kBins + 1];
  }
  std::partial_sum(low_starts.begin(), low_starts.end(), low_starts.begin());
  std::partial_sum(high_starts.begin(), high_starts.end(), high_starts.begin());
  std::vector<int32_t> by_low(rows), order(rows);
  for (int64_t row = 0; row < rows; ++row) by_low[low_starts[codes[row] % kBins]++] = int32_t(row);
  for (const int32_t row : by_low) order[high_starts[codes[row] / kBins]++] = row;
  return order;
}

}  // namespace flexnet
