// A 2-D convolution that reads the images where they lie, with no copy of their patches.
#include "common/parallel.h"
#include "common/simd.h"
#include "layers/layers.h"

namespace flexnet {
namespace {

template <class T>
struct Convolution {
  // A block of this many pixels and vectors of outputs has its sums in registers.
  static constexpr int W = kLanes<T>, kPixels = 6, kVectors = kVectorRegisters / 8;
  static constexpr int kOutputs = kVectors * W;
  In images, filter;
  Out out;
  const int64_t *stride, *padding, *dilation;
  bool rectify;

  int64_t taps() const { return filter.shape[0] * filter.shape[1]; }
  int64_t pixels() const { return out.shape[0] * out.shape[1] * out.shape[3]; }

  // The weights of kOutputs outputs from `first` on, side by side, so that they stay in cache.
  void pack(int64_t first, T* panel) const {
    const int64_t outputs = filter.shape[3], count = lesser<int64_t>(kOutputs, outputs - first);
    const T* weights = filter.as<T>() + first;
    for (int64_t row = 0; row < taps() * filter.shape[2]; ++row, panel += kOutputs) {
      prefetch(weights + (row + 16) * outputs, kOutputs);
      if (count == kOutputs) {
        std::memcpy(panel, weights + row * outputs, sizeof(T) * kOutputs);
      } else {
        for (int i = 0; i < kOutputs; ++i) panel[i] = i < count ? weights[row * outputs + i] : 0;
      }
    }
  }

  // For each tap: where each pixel from `first` on has its first channel, or else `zeros`.
  void locate(int64_t first, const T* zeros, const T** sources) const {
    const int64_t batch = out.shape[3], step = images.shape[2] * batch;
    for (int p = 0; p < kPixels; ++p) {
      const int64_t pixel = lesser(first + p, pixels() - 1), place = pixel / batch;
      const T* image = images.as<T>() + pixel % batch;
      const int64_t top = place / out.shape[1] * stride[0] - padding[0];
      const int64_t left = place % out.shape[1] * stride[1] - padding[1];
      for (int64_t i = 0, tap = 0; i < filter.shape[0]; ++i) {
        for (int64_t j = 0; j < filter.shape[1]; ++j, ++tap) {
          const int64_t y = top + i * dilation[0], x = left + j * dilation[1];
          const bool inside = y >= 0 && y < images.shape[0] && x >= 0 && x < images.shape[1];
          sources[tap * kPixels + p] = inside ? image + (y * images.shape[1] + x) * step : zeros;
        }
      }
    }
  }

  __attribute__((noinline)) void multiply(const T* const* sources, const T* panel, T* block) const {
    const int64_t batch = out.shape[3], end = images.shape[2] * batch, all = taps();
    Vec<T> sums[kPixels][kVectors];
    FLEXNET_UNROLL for (int p = 0; p < kPixels; ++p) {
      FLEXNET_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] = Vec<T>{};
    }
    for (int64_t tap = 0; tap < all; ++tap, sources += kPixels) {
      for (int64_t at = 0; at < end; at += batch, panel += kOutputs) {
        Vec<T> weights[kVectors];
        FLEXNET_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(panel + v * W);
        FLEXNET_UNROLL for (int p = 0; p < kPixels; ++p) {
          const Vec<T> value = splat(sources[p][at]);
          FLEXNET_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] += value * weights[v];
        }
      }
    }
    const Vec<T> least = splat(rectify ? T(0) : -T(__builtin_inf()));
    FLEXNET_UNROLL for (int p = 0; p < kPixels; ++p) {
      FLEXNET_UNROLL for (int v = 0; v < kVectors; ++v) {
        store(block + p * kOutputs + v * W, greater(least, sums[p][v]));
      }
    }
  }

  void write(const T* block, int64_t first_pixel, int64_t first_output) const {
    const int64_t batch = out.shape[3], outputs = out.shape[2];
    const int64_t count = lesser<int64_t>(kOutputs, outputs - first_output);
    const int64_t end = lesser(first_pixel + kPixels, pixels());
    for (int64_t pixel = first_pixel; pixel < end; ++pixel, block += kOutputs) {
      T* target = out.as<T>() + (pixel / batch * outputs + first_output) * batch + pixel % batch;
      for (int64_t i = 0; i < count; ++i) target[i * batch] = block[i];
    }
  }

  void run(Context context) const {
    // A piece of work is one panel on a band of pixels, whose inputs the next panel finds in cache.
    constexpr int64_t kBand = 256 * kPixels;
    const int64_t panels = ceil_div(out.shape[2], kOutputs);
    const Buffer<T> zeros(images.shape[2] * out.shape[3]);
    parallel_for(context, panels * ceil_div(pixels(), kBand), 1, [&](int64_t piece, int64_t) {
      Buffer<T> panel(taps() * filter.shape[2] * kOutputs);
      std::vector<const T*> sources(taps() * kPixels);
      const int64_t output = piece % panels * kOutputs, begin = piece / panels * kBand;
      pack(output, panel.data());
      for (int64_t pixel = begin; pixel < lesser(begin + kBand, pixels()); pixel += kPixels) {
        T block[kPixels * kOutputs];
        locate(pixel, zeros.data(), sources.data());
        multiply(sources.data(), panel.data(), block);
        write(block, pixel, output);
      }
    });
  }
};

}  // namespace

void conv2d(Context context, In images, In filter, In steps, bool rectify, Out out) {
  with_float(images, [&](auto zero) {
    const int64_t* step = steps.as<int64_t>();
    Convolution<decltype(zero)>{images, filter, out, step, step + 2, step + 4, rectify}.run(
        context);
  });
}

}  // namespace flexnet
