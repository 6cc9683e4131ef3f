// Slicing 3 x 4 matrices with one pixel in each lane of AVX-512. A vector holds a matrix entry at
// every depth of the grid, so one permutation looks it up for 16 pixels.
#pragma once

#include "bilateral/slab_cpu.h"

#ifdef __AVX512F__
namespace flexnet {

class LaneTables {
 public:
  static constexpr int W = 16, kPixels = Taps<float>::kPixels;

  // Filling the tables pays off where a column of the grid is several vectors wide.
  static bool serve(const SliceShape& shape) {
    return shape.depth < W && shape.width >= 4 * W * shape.columns;
  }

  // `results` (count, 3) for the pixels `rgb` of one row, from its pixel `first` on.
  FLEXNET_INLINE void apply(const Slabs<float>& slabs, const float* slab, const float* guide,
                            int64_t first, int count, const float (&rgb)[3][kPixels],
                            float* results) {
    alignas(64) float planes[3][kPixels + W];
    const int64_t* offsets = slabs.x_offsets.data() + first;
    for (int i = 0; i < count; i += W) {
      const int lanes = lesser(W, count - i);
      const Floats x = load_some(slabs.x_fractions.data() + first + i, lanes);
      const Floats in[3] = {load(&rgb[0][i]), load(&rgb[1][i]), load(&rgb[2][i])};
      Floats out[3];
      fill(slabs, slab, offsets[i]);
      read(slabs.z_axis, load(guide + i), x, in, out);
      for (int c = 0; c < 3; ++c) store(&planes[c][i], out[c]);
      if (offsets[i + lanes - 1] == filled_) continue;
      int same = 0;  // the later lanes lie in the next column
      while (offsets[i + same] == filled_) ++same;
      fill(slabs, slab, offsets[i + same]);
      read(slabs.z_axis, load(guide + i), x, in, out);
      for (int c = 0; c < 3; ++c) _mm512_mask_storeu_ps(&planes[c][i], 0xffff << same, out[c]);
    }
#pragma omp simd
    for (int i = 0; i < count; ++i) {
      results[3 * i] = planes[0][i], results[3 * i + 1] = planes[1][i];
      results[3 * i + 2] = planes[2][i];
    }
  }

 private:
  using Floats = Vec<float>;
  Floats near_[W]{}, across_[W]{}, deeper_[W]{}, both_[W]{};  // entries, and their slopes
  int64_t filled_ = -1;

  static FLEXNET_INLINE Floats at(Floats table, Vec<int32_t> depth) {
    return (Floats)_mm512_maskz_permutexvar_ps(0xffff, (__m512i)depth, (__m512)table);
  }

  FLEXNET_INLINE void fill(const Slabs<float>& slabs, const float* slab, int64_t offset) {
    if (offset == filled_) return;
    filled_ = offset;
    for (int z = 0; z < W; ++z) {
      const float* cell = slab + offset + lesser(z, slabs.shape.depth) * W;
      near_[z] = load(cell), across_[z] = load(cell + slabs.column) - near_[z];
    }
    transpose(near_), transpose(across_);
    const Vec<int32_t> next = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 15};
    for (int entry = 0; entry < W; ++entry) {
      deeper_[entry] = at(near_[entry], next) - near_[entry];
      both_[entry] = at(across_[entry], next) - across_[entry];
    }
  }

  FLEXNET_INLINE void read(Axis<float> axis, Floats guide, Floats x, const Floats (&in)[3],
                           Floats (&out)[3]) const {
    const Floats position =
        lesser(greater(guide * axis.scale + axis.shift, Floats{}), splat(axis.last));
    const Vec<int32_t> cell = __builtin_convertvector(position, Vec<int32_t>);
    const Floats z = position - __builtin_convertvector(cell, Floats);
    auto entry = [&](int e) FLEXNET_INLINED {
      return (at(near_[e], cell) + x * at(across_[e], cell)) +
             z * (at(deeper_[e], cell) + x * at(both_[e], cell));
    };
    FLEXNET_UNROLL for (int c = 0; c < 3; ++c) {
      out[c] = entry(12 + c) + in[0] * entry(c) + in[1] * entry(4 + c) + in[2] * entry(8 + c);
    }
  }
};

}  // namespace flexnet
#endif
