// A convolution that makes one row of a channels-last picture at a time.
#pragma once

#include "common/simd.h"

namespace flexnet {

// The latest rows of a picture. Each has zeros on both sides, and rows outside are all zeros.
class RecentRows {
 public:
  static constexpr int kSlack = 32;  // pixels after a row, which a convolution may read or write
  const int64_t height, width;
  const int channels;

  RecentRows(int64_t height, int64_t width, int channels, int kept)
      : height(height),
        width(width),
        channels(channels),
        stride_(ceil_div((1 + width + kSlack) * channels, 16) * 16),
        values_((kept + 1) * stride_),
        held_(kept, -1) {}

  // Row y, which `make(target)` fills unless it is still at hand.
  template <class Make>
  const float* get(int64_t y, Make make) {
    if (y < 0 || y >= height) return start(held_.size());
    const size_t slot = y % held_.size();
    if (held_[slot] != y) {
      make(start(slot));
      std::memset(start(slot) + width * channels, 0, channels * sizeof(float));
      held_[slot] = y;
    }
    return start(slot);
  }

 private:
  float* start(size_t slot) { return values_.data() + slot * stride_ + channels; }
  int64_t stride_;
  Buffer<float> values_;
  std::vector<int64_t> held_;
};

// A kernel of `size` x `size`, with a padding of 1 unless that is 1.
struct RowConv {
  static constexpr int kPixels = kVectorRegisters / 4, W = kLanes<float>;
  int size, stride, inputs, outputs;
  bool rectify;
  const float* weights;  // (size, size, inputs, outputs), and then the bias

  const float* bias() const { return weights + size * size * inputs * outputs; }
  const float* end() const { return bias() + outputs; }

  // `source(y)` gives a row of the input. Up to kPixels after `width` are written too.
  template <class Source>
  void make_row(Source source, int64_t y, int64_t width, float* target) const {
    const float* rows[4];
    const int padding = size > 1;
    for (int i = 0; i < size; ++i) rows[i] = source(y * stride + i - padding) - padding * inputs;
    multiply(rows, width, target);
  }

  __attribute__((noinline)) void multiply(const float* const* rows, int64_t width,
                                          float* target) const {
    const int64_t step = stride * inputs, run = size * inputs, across = outputs;
    const Vec<float> least = splat(rectify ? 0.f : -__builtin_inff());
    channel_blocks<float, 3>(outputs, [&](auto vectors, int64_t first, auto lanes) FLEXNET_INLINED {
      constexpr int V = decltype(vectors)::value;
      for (int64_t x = 0; x < width; x += kPixels) {
        Vec<float> sums[kPixels][V];
        FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
          const Vec<float> start = load_some(bias() + first + v * W, lanes);
          FLEXNET_UNROLL for (int p = 0; p < kPixels; ++p) sums[p][v] = start;
        }
        const float* own = weights + first;
        for (int i = 0; i < size; ++i) {
          const float* values = rows[i] + x * step;
          for (const float* last = values + run; values < last; ++values, own += across) {
            Vec<float> weight[V];
            FLEXNET_UNROLL for (int v = 0; v < V; ++v) weight[v] = load_some(own + v * W, lanes);
            FLEXNET_UNROLL for (int p = 0; p < kPixels; ++p) {
              const Vec<float> value = splat(values[p * step]);
              FLEXNET_UNROLL for (int v = 0; v < V; ++v) sums[p][v] += value * weight[v];
            }
          }
        }
        FLEXNET_UNROLL for (int p = 0; p < kPixels; ++p) {
          FLEXNET_UNROLL for (int v = 0; v < V; ++v) {
            store_some(target + (x + p) * across + first + v * W, greater(least, sums[p][v]),
                       lanes);
          }
        }
      }
    });
  }
};

}  // namespace flexnet
