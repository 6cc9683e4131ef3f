#include <algorithm>

#include "bilateral/yuv.h"
#include "common/parallel.h"
#include "common/simd.h"

namespace flexnet {
namespace {

struct Affine {
  float weights[12], top;

  Affine(In matrix, int top) : top(float(top)) { std::copy_n(matrix.as<float>(), 12, weights); }

  FLEXNET_INLINE int level(int channel, float a, float b, float c) const {
    const float* row = weights + 4 * channel;
    return int(lesser(greater(row[0] * a + row[1] * b + row[2] * c + row[3], 0.f), top) + 0.5f);
  }
};

// Rows of `Pixel` may overlap anything, as far as the compiler knows, so these take copies.
template <class Pixel>
void row_to_rgb(const Affine map, const Pixel* luma, const float* blue, const float* red,
                int64_t width, Pixel* rgb) {
#pragma omp simd
  for (int64_t x = 0; x < width; ++x) {
    rgb[3 * x] = Pixel(map.level(0, luma[x], blue[x], red[x]));
    rgb[3 * x + 1] = Pixel(map.level(1, luma[x], blue[x], red[x]));
    rgb[3 * x + 2] = Pixel(map.level(2, luma[x], blue[x], red[x]));
  }
}

template <class Pixel>
void widen(const Pixel* samples, int64_t count, int shift, float* values) {
  if (shift == 0) {
    std::copy_n(samples, count, values);
    return;
  }
#pragma omp simd
  for (int64_t x = 0; x < count; ++x) values[2 * x] = values[2 * x + 1] = samples[x];
}

// Writes a row of luma, and adds the row's colours to the three rows of `sums`.
template <class Pixel>
void row_to_luma(const Affine map, const Pixel* rgb, int64_t width, Pixel* luma, float* sums) {
#pragma omp simd
  for (int64_t x = 0; x < width; ++x) {
    const float r = rgb[3 * x], g = rgb[3 * x + 1], b = rgb[3 * x + 2];
    luma[x] = Pixel(map.level(0, r, g, b));
    sums[x] += r, sums[width + x] += g, sums[2 * width + x] += b;
  }
}

template <int kStep, class Pixel>
void sums_to_chroma(const Affine map, const float* sums, int64_t width, float share, Pixel* blue,
                    Pixel* red) {
#pragma omp simd
  for (int64_t x = 0; x < width / kStep; ++x) {
    const float *r = sums + kStep * x, *g = r + width, *b = g + width;
    const float mean_r = share * (r[0] + r[kStep - 1]), mean_g = share * (g[0] + g[kStep - 1]);
    const float mean_b = share * (b[0] + b[kStep - 1]);
    blue[x] = Pixel(map.level(1, mean_r, mean_g, mean_b));
    red[x] = Pixel(map.level(2, mean_r, mean_g, mean_b));
  }
}

template <class Pixel>
Pixel* row_of(In plane, int64_t y) {
  return plane.as<Pixel>() + y * plane.shape[1];
}

}  // namespace

void planes_to_rgb(Context context, In luma, In blue, In red, int shift_x, int shift_y, In matrix,
                   Out rgb) {
  const int64_t width = rgb.shape[1];
  with_pixel(rgb, [&](auto zero) {
    using Pixel = decltype(zero);
    const Affine map(matrix, Pixel(-1));
    parallel_for(context, rgb.shape[0], 64, [&](int64_t begin, int64_t end) {
      Buffer<float> blues(width), reds(width);
      for (int64_t y = begin; y < end; ++y) {
        if (y >> shift_y << shift_y == y) {
          widen(row_of<Pixel>(blue, y >> shift_y), width >> shift_x, shift_x, blues.data());
          widen(row_of<Pixel>(red, y >> shift_y), width >> shift_x, shift_x, reds.data());
        }
        row_to_rgb(map, row_of<Pixel>(luma, y), blues.data(), reds.data(), width,
                   rgb.as<Pixel>() + 3 * y * width);
      }
    });
  });
}

void rgb_to_planes(Context context, In rgb, int shift_x, int shift_y, In matrix, int top, Out luma,
                   Out blue, Out red) {
  const int64_t width = rgb.shape[1];
  const Affine map(matrix, top);
  with_pixel(rgb, [&](auto zero) {
    using Pixel = decltype(zero);
    parallel_for(context, rgb.shape[0] >> shift_y, 32, [&](int64_t begin, int64_t end) {
      Buffer<float> sums(3 * width);
      for (int64_t row = begin; row < end; ++row) {
        std::fill(sums.begin(), sums.end(), 0.f);
        for (int64_t y = row << shift_y; y < (row + 1) << shift_y; ++y) {
          row_to_luma(map, rgb.as<Pixel>() + 3 * y * width, width, row_of<Pixel>(luma, y),
                      sums.data());
        }
        (shift_x ? sums_to_chroma<2, Pixel>
                 : sums_to_chroma<1, Pixel>)(map, sums.data(), width, 0.5f / (1 << shift_y),
                                             row_of<Pixel>(blue, row), row_of<Pixel>(red, row));
      }
    });
  });
}

}  // namespace flexnet
