// Where a pixel reads the grid and how it is rounded, shared by the CPU and CUDA kernels.
#pragma once

#include "common/array.h"

namespace flexnet {

// A position between `cell` and the next one. In the last cell, `fraction` is 0.
template <class T>
struct Tap {
  int cell;
  T fraction;
};

// A linear map onto one axis of the grid, clamped to it.
template <class T>
struct Axis {
  T scale, shift, last;

  static Axis of_pixels(int64_t pixels, int64_t cells, bool align_corners) {
    const double step = !align_corners ? double(cells) / greater<int64_t>(pixels, 1)
                        : pixels > 1   ? double(cells - 1) / (pixels - 1)
                                       : 0;
    return {T(step), T(align_corners ? 0 : (step - 1) / 2), T(cells - 1)};
  }
  static Axis of_guide(int64_t cells, bool align_corners) {
    return {T(cells - align_corners), T(align_corners ? 0 : -0.5), T(cells - 1)};
  }

  // On a GPU, blocks find their cells with this too, so every call must round alike.
  FLEXNET_SHARED T map(T value) const {
#ifdef __CUDA_ARCH__
    return fma(value, scale, shift);
#else
    return value * scale + shift;
#endif
  }
  // NaN reads the first cell.
  FLEXNET_SHARED Tap<T> tap(T value) const {
    const T position = lesser(greater(map(value), T(0)), last);
    const int cell = int(position);
    return {cell, position - cell};
  }
  FLEXNET_SHARED T slope(T value) const {
    const T position = map(value);
    return position > 0 && position < last ? scale : T(0);
  }
};

FLEXNET_SHARED float smoothed(float before, float own, float after, float denoise) {
  return own + 0.25f * denoise * (before + after - 2 * own);
}

// The value in 0..1 that guide and matrices take for `level`. Black and white stay in place.
template <class Pixel>
FLEXNET_SHARED float toned_value(float level, float gain) {
  return gain * level / (gain * level + (Pixel(-1) - level));
}

// The cubic `look` (3, 20) of a colour, clipped to 0..1. T is a float, or a vector of them.
template <class T>
FLEXNET_SHARED void apply_look(const float* look, T& r, T& g, T& b) {
  const T rr = r * r, rg = r * g, rb = r * b, gg = g * g, gb = g * b, bb = b * b;
  const T terms[19] = {r,      g,      b,      rr,     rg,     rb,     gg,
                       gb,     bb,     rr * r, rr * g, rr * b, rg * g, rg * b,
                       rb * b, gg * g, gg * b, gb * b, bb * b};
  auto channel = [&](const float* weights) {
    T sum = T{} + weights[0];
#ifndef __CUDACC__
#pragma GCC unroll 19
#endif
    for (int i = 0; i < 19; ++i) sum += weights[i + 1] * terms[i];
    return lesser(greater(sum, T{}), T{} + 1.f);
  };
  r = channel(look), g = channel(look + 20), b = channel(look + 40);
}

// The output level of a pixel that had `level`, and that the model maps to `enhanced`, in 0..1.
template <class Pixel>
FLEXNET_SHARED Pixel final_level(int level, float enhanced, float strength) {
  constexpr int kTop = Pixel(-1);
  const float clipped = lesser(greater(enhanced * kTop, 0.f), float(kTop));
  return Pixel(lesser(greater(int(level + 0.5f + strength * (clipped - level)), 0), kTop));
}

struct SliceShape {
  int64_t batch, height, width;
  int rows, columns, depth;    // of the grid
  int outputs, terms, inputs;  // O, J and I

  SliceShape(In grid, int64_t height, int64_t width, int64_t inputs)
      : batch(grid.shape[0]),
        height(height),
        width(width),
        rows(int(grid.shape[1])),
        columns(int(grid.shape[2])),
        depth(int(grid.shape[3])),
        outputs(int(grid.shape[4])),
        terms(int(grid.shape[5])),
        inputs(int(inputs)) {}
};

}  // namespace flexnet
