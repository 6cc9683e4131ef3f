// Slicing, forward: of floats, and fused with the guide on integer pixels.
#include <cmath>

#include "bilateral/bilateral.h"
#include "bilateral/slab.cuh"

namespace flexnet {
namespace {

template <class T>
__global__ void __launch_bounds__(kSliceThreads)
    affine_kernel(const Slicer<T> slicer, const T* __restrict__ guide, const T* __restrict__ input,
                  T* __restrict__ out) {
  FLEXNET_EACH_BLOCK(block, slicer.blocks()) {
    const Slab<T, true> slab(slicer, block);
#pragma unroll 4
    for (int i = threadIdx.x; i < slab.count; i += kSliceThreads) {
      const int64_t at = slab.first_pixel + i;
      const T r = input[3 * at], g = input[3 * at + 1], b = input[3 * at + 2];
      const auto taps = slab.taps(i, guide[at]);
#pragma unroll
      for (int o = 0; o < 3; ++o) out[3 * at + o] = slab.affine(taps, o, r, g, b);
    }
  }
}

// Any sizes, with a thread per output value.
template <class T, bool kStaged>
__global__ void __launch_bounds__(kSliceThreads)
    slice_kernel(const Slicer<T> slicer, const T* guide, const T* input, T* out) {
  const SliceShape& s = slicer.shape;
  FLEXNET_EACH_BLOCK(block, slicer.blocks()) {
    const Slab<T, kStaged> slab(slicer, block);
    for (int64_t item = threadIdx.x; item < int64_t(slab.count) * s.outputs;
         item += kSliceThreads) {
      const int i = int(item / s.outputs), o = int(item - int64_t(i) * s.outputs);
      const int64_t at = slab.first_pixel + i;
      const auto taps = slab.taps(i, guide[at]);
      T sum = 0;
      for (int j = 0; j < s.terms; ++j) {
        Pack<T, 1> value, slope;
        slab.read(taps, o * s.terms + j, value, slope);
        sum += j < s.inputs ? value[0] * input[at * s.inputs + j] : value[0];
      }
      out[at * s.outputs + o] = sum;
    }
  }
}

struct Enhancement {
  const float *look, *units;
  int unit_count;
  float guide_bias, denoise, gain, strength;
  bool sigmoid;

  // The steps lead to the neighbouring values, and are 0 at the photo's edges.
  template <class Pixel>
  __device__ float tone(const Pixel* own, int left, int right, int64_t up, int64_t down) const {
    if (denoise == 0) return toned_value<Pixel>(*own, gain);
    auto column = [&](const Pixel* at) { return smoothed(at[up], *at, at[down], denoise); };
    return toned_value<Pixel>(
        smoothed(column(own + left), column(own), column(own + right), denoise), gain);
  }

  __device__ float guide(const float (&toned)[3]) const {
    float sum = guide_bias;
    for (const float* unit = units; unit < units + 5 * unit_count; unit += 5) {
      sum += unit[4] *
             greater(unit[3] + unit[0] * toned[0] + unit[1] * toned[1] + unit[2] * toned[2], 0.f);
    }
    return sigmoid ? 1 / (1 + expf(-sum)) : sum;
  }
};

template <class Pixel, bool kStaged>
__global__ void __launch_bounds__(kSliceThreads)
    enhance_kernel(const Slicer<float> slicer, const Enhancement model, const Pixel* pixels,
                   Pixel* out) {
  const int64_t width = slicer.shape.width, height = slicer.shape.height;
  FLEXNET_EACH_BLOCK(block, slicer.blocks()) {
    const Slab<float, kStaged> slab(slicer, block);
    const int64_t y = slab.first_pixel / width;
    const int64_t up = y ? -3 * width : 0, down = y + 1 < height ? 3 * width : 0;
    for (int i = threadIdx.x; i < slab.count; i += kSliceThreads) {
      const int64_t at = 3 * (slab.first_pixel + i);
      const int x = slab.first_x + i, left = x ? -3 : 0, right = x + 1 < width ? 3 : 0;
      int levels[3];
      float toned[3];
#pragma unroll
      for (int c = 0; c < 3; ++c)
        levels[c] = pixels[at + c], toned[c] = model.tone(pixels + at + c, left, right, up, down);
      if (model.look) apply_look(model.look, toned[0], toned[1], toned[2]);
      const auto taps = slab.taps(i, model.guide(toned));
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        out[at + c] = final_level<Pixel>(
            levels[c], slab.affine(taps, c, toned[0], toned[1], toned[2]), model.strength);
      }
    }
  }
}

}  // namespace

void slice_apply(Context context, In grid, In guide, In input, bool align_corners, Out out) {
  with_float(grid, [&](auto zero) {
    using T = decltype(zero);
    const Slicer<T> slicer(grid, SliceShape(grid, guide.shape[1], guide.shape[2], input.shape[3]),
                           align_corners);
    auto run = !slicer.fits()       ? launch<slice_kernel<T, false>, Slicer<T>, T*, T*, T*>
               : slicer.is_affine() ? launch<affine_kernel<T>, Slicer<T>, T*, T*, T*>
                                    : launch<slice_kernel<T, true>, Slicer<T>, T*, T*, T*>;
    run(context, slicer.blocks(), kSliceThreads, slicer.fits() ? slicer.slab_bytes() : 0, slicer,
        guide.as<T>(), input.as<T>(), out.as<T>());
  });
}

void enhance_pixels(Context context, In pixels, In grid, In units, double guide_bias, bool sigmoid,
                    double denoise, double gain, double strength, In look, Out out) {
  const Slicer<float> slicer(grid, SliceShape(grid, pixels.shape[0], pixels.shape[1], 3), false);
  const Enhancement model{
      look.as<float>(), units.as<float>(), int(units.shape[0]), float(guide_bias),
      float(denoise),   float(gain),       float(strength),     sigmoid};
  with_pixel(pixels, [&](auto zero) {
    using Pixel = decltype(zero);
    if (slicer.fits()) {
      launch<enhance_kernel<Pixel, true>>(context, slicer.blocks(), kSliceThreads,
                                          slicer.slab_bytes(), slicer, model, pixels.as<Pixel>(),
                                          out.as<Pixel>());
    } else {
      launch<enhance_kernel<Pixel, false>>(context, slicer.blocks(), kSliceThreads, 0, slicer,
                                           model, pixels.as<Pixel>(), out.as<Pixel>());
    }
  });
}

}  // namespace flexnet
