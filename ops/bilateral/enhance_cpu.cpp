// Integer pixels in, integer pixels out. Floats exist only for a short stretch of one row.
#include <algorithm>
#include <limits>

#include "bilateral/bilateral.h"
#include "bilateral/lanes_cpu.h"
#include "bilateral/slab_cpu.h"

namespace flexnet {
namespace {

using Floats = Vec<float>;
constexpr int W = kLanes<float>, kPixels = Taps<float>::kPixels;

// exp(-x) as a power of two times a polynomial; the relative error is below 1e-5.
FLEXNET_INLINE Floats logistic(Floats x) {
  const Floats power = lesser(greater(x * -1.44269504f, splat(-60.f)), splat(60.f));
  const Vec<int32_t> exponent = __builtin_convertvector(power + 127.5f, Vec<int32_t>);
  const Floats r = (power - __builtin_convertvector(exponent - 127, Floats)) * 0.69314718f;
  const Floats rest = 1 + r * (1 + r * (0.5f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f)))));
  return 1 / (1 + rest * (Floats)(exponent << 23));
}

// w max(0, h + c) is w max(h, -c) plus a constant, and the curves guide has 16 units for each h.
struct Guide {
  struct Unit {
    float mix[3], floor, weight;
    bool same_mix;  // as the unit before
  };
  std::vector<Unit> units;
  float bias;
  bool sigmoid;

  Guide(In rows, double bias_sum, bool sigmoid) : sigmoid(sigmoid) {
    for (int64_t i = 0; i < rows.shape[0]; ++i) {
      const float* row = rows.as<float>() + 5 * i;
      units.push_back(
          {{row[0], row[1], row[2]}, -row[3], row[4], i && std::equal(row, row + 3, row - 5)});
      bias_sum += double(row[3]) * row[4];
    }
    bias = float(bias_sum);
  }

  void evaluate(const float (&toned)[3][kPixels], int pixels, float* guide) const {
    constexpr int kTogether = 4;
    for (int i = 0; i < pixels; i += kTogether * W) {
      Floats sums[kTogether], mixed[kTogether] = {};
      FLEXNET_UNROLL for (int v = 0; v < kTogether; ++v) sums[v] = splat(bias);
      for (const Unit& unit : units) {
        if (!unit.same_mix) {
          FLEXNET_UNROLL for (int v = 0; v < kTogether; ++v) {
            const int at = i + v * W;
            mixed[v] = unit.mix[0] * load(&toned[0][at]) + unit.mix[1] * load(&toned[1][at]) +
                       unit.mix[2] * load(&toned[2][at]);
          }
        }
        FLEXNET_UNROLL for (int v = 0; v < kTogether; ++v) sums[v] +=
            unit.weight * greater(mixed[v], splat(unit.floor));
      }
      FLEXNET_UNROLL for (int v = 0; v < kTogether; ++v) {
        store(guide + i + v * W, sigmoid ? logistic(sums[v]) : sums[v]);
      }
    }
  }
};

template <class Pixel>
struct Photo {
  const Pixel* pixels;
  int64_t height, width;
  float denoise, gain;
  const float* look;

  const Pixel* row(int64_t y) const {
    return pixels + lesser(greater<int64_t>(y, 0), height - 1) * width * 3;
  }

  // `values` (count, 3) for the pixels of row y from `first` on.
  void tone(int64_t y, int64_t first, int count, float* values) const {
    const Pixel *above = row(y - 1) + 3 * first, *own = row(y) + 3 * first;
    const Pixel* below = row(y + 1) + 3 * first;
    const float amount = denoise, slope = gain;
    if (amount == 0) {
#pragma omp simd
      for (int i = 0; i < 3 * count; ++i) values[i] = toned_value<Pixel>(own[i], slope);
      return;
    }
    alignas(64) float padded[3 * kPixels + 6];
    float* columns = padded + 3;
    auto column = [&](int i) { return smoothed(above[i], own[i], below[i], amount); };
#pragma omp simd
    for (int i = 0; i < 3 * count; ++i) columns[i] = column(i);
    for (int c = 0; c < 3; ++c) {
      columns[c - 3] = column(first ? c - 3 : c);
      columns[3 * count + c] = column(3 * (first + count < width ? count : count - 1) + c);
    }
#pragma omp simd
    for (int i = 0; i < 3 * count; ++i) {
      const float level = smoothed(columns[i - 3], columns[i], columns[i + 3], amount);
      values[i] = toned_value<Pixel>(level, slope);
    }
  }
};

template <class Pixel>
void enhance_row(const Slabs<float>& slabs, const float* slab, const Photo<Pixel>& photo, int64_t y,
                 const Guide& guide, float strength, Pixel* target) {
  const int64_t width = slabs.shape.width, column = slabs.column;
  alignas(64) float toned[3][kPixels] = {}, depths[kPixels], results[3 * kPixels + 1];
  Taps<float> taps;
#ifdef __AVX512F__
  LaneTables tables;
#endif
  for (int64_t first = 0; first < width; first += kPixels) {
    const int count = int(lesser<int64_t>(kPixels, width - first));
    const Pixel* in = photo.row(y) + 3 * first;
    Pixel* out = target + 3 * first;
    photo.tone(y, first, count, results);
#pragma omp simd
    for (int i = 0; i < count; ++i) {
      toned[0][i] = results[3 * i], toned[1][i] = results[3 * i + 1];
      toned[2][i] = results[3 * i + 2];
    }
    for (int i = 0; photo.look && i < count; i += W) {
      Floats r = load(&toned[0][i]), g = load(&toned[1][i]), b = load(&toned[2][i]);
      apply_look(photo.look, r, g, b);
      store(&toned[0][i], r), store(&toned[1][i], g), store(&toned[2][i], b);
    }
    guide.evaluate(toned, count, depths);
#ifdef __AVX512F__
    if (LaneTables::serve(slabs.shape)) {
      tables.apply(slabs, slab, depths, first, count, toned, results);
    } else
#endif
    {
      taps.locate(slabs, depths, first, count);
      for (int i = 0; i < count; ++i) {
        store(results + 3 * i, taps.affine(i, slab, column, toned[0][i], toned[1][i], toned[2][i]));
      }
    }
#pragma omp simd
    for (int i = 0; i < 3 * count; ++i) {
      out[i] = final_level<Pixel>(in[i], results[i], strength);
    }
  }
}

}  // namespace

void enhance_pixels(Context context, In pixels, In grid, In units, double guide_bias, bool sigmoid,
                    double denoise, double gain, double strength, In look, Out out) {
  const SliceShape shape(grid, pixels.shape[0], pixels.shape[1], 3);
  const Slabs<float> slabs(context, grid, shape, false);
  const Guide guide(units, guide_bias, sigmoid);
  const int64_t grain = greater<int64_t>(8, shape.height / (8 * context.threads));
  with_pixel(pixels, [&](auto zero) {
    using Pixel = decltype(zero);
    const Photo<Pixel> photo{pixels.as<Pixel>(), shape.height, shape.width,
                             float(denoise),     float(gain),  look.as<float>()};
    parallel_for(context, shape.height, grain, [&](int64_t begin, int64_t end) {
      Buffer<float> slab(slabs.size);
      for (int64_t y = begin; y < end; ++y) {
        slabs.blend(0, y, slab.data());
        enhance_row(slabs, slab.data(), photo, y, guide, float(strength),
                    out.as<Pixel>() + y * shape.width * 3);
      }
    });
  });
}

}  // namespace flexnet
