// The grid, rearranged for the CPU. An image row blends two grid rows into one "slab", after which
// a pixel needs only four taps, all from L1.
#pragma once

#include "bilateral/coordinates.h"
#include "common/parallel.h"
#include "common/simd.h"

namespace flexnet {

// A slab is (Gw + 1, D + 1, ceil(O / 4), J, 4): matrix columns in fours, and one more cell along
// x and depth, so that the second tap needs no clamping.
template <class T>
struct Slabs {
  using Quad = Vec<T, 4>;
  SliceShape shape;
  Axis<double> y_axis;
  Axis<T> z_axis;
  int64_t cell, column, size;  // strides along depth and x; values in a slab
  Buffer<T> packed;            // (B, Gh) slabs
  std::vector<int64_t> x_offsets;
  std::vector<T> x_fractions;

  Slabs(Context context, In grid, SliceShape shape, bool align_corners)
      : shape(shape),
        y_axis(Axis<double>::of_pixels(shape.height, shape.rows, align_corners)),
        z_axis(Axis<T>::of_guide(shape.depth, align_corners)),
        cell(ceil_div(shape.outputs, 4) * shape.terms * 4),
        column((shape.depth + 1) * cell),
        size(ceil_div((shape.columns + 1) * column, kLanes<T>) * kLanes<T>),
        packed(shape.batch * shape.rows * size),
        x_offsets(shape.width),
        x_fractions(shape.width) {
    const T* values = grid.as<T>();
    parallel_for(context, shape.batch * shape.rows, 8, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        each_value(row,
                   [&](int64_t source, int64_t at) { packed[row * size + at] = values[source]; });
      }
    });
    const auto x_axis = Axis<double>::of_pixels(shape.width, shape.columns, align_corners);
    for (int64_t x = 0; x < shape.width; ++x) {
      const Tap<double> tap = x_axis.tap(double(x));
      x_offsets[x] = tap.cell * column, x_fractions[x] = T(tap.fraction);
    }
  }

  // Calls `visit(index in the grid, index in the slab)` over grid row `row` of (B, Gh).
  template <class Visit>
  void each_value(int64_t row, Visit visit) const {
    int64_t source = row * shape.columns * shape.depth * shape.outputs * shape.terms;
    for (int x = 0; x < shape.columns; ++x) {
      for (int z = 0; z < shape.depth; ++z) {
        for (int o = 0; o < shape.outputs; ++o) {
          const int64_t at = x * column + z * cell + o / 4 * shape.terms * 4 + o % 4;
          for (int j = 0; j < shape.terms; ++j) visit(source++, at + 4 * j);
        }
      }
    }
  }

  void blend(int64_t image, int64_t y, T* slab) const {
    const Tap<double> tap = y_axis.tap(double(y));
    const T* upper = packed.data() + (image * shape.rows + tap.cell) * size;
    const T* lower = tap.cell + 1 < shape.rows ? upper + size : upper;
    for (int64_t i = 0; i < size; i += kLanes<T>) {
      store(slab + i, load(upper + i) + T(tap.fraction) * (load(lower + i) - load(upper + i)));
    }
  }
};

// Where a stretch of one image row reads its slab, worked out for all its pixels at once.
template <class T>
struct Taps {
  static constexpr int kPixels = 256;
  int64_t offset[kPixels];
  T x[kPixels], z[kPixels];  // fractions

  FLEXNET_INLINE void locate(const Slabs<T>& slabs, const T* guide, int64_t first, int count) {
    const Axis<T> axis = slabs.z_axis;
    const int32_t cell = int32_t(slabs.cell);
    const int64_t* x_offsets = slabs.x_offsets.data() + first;
    const T* x_fractions = slabs.x_fractions.data() + first;
#pragma omp simd
    for (int i = 0; i < count; ++i) {
      const Tap<T> tap = axis.tap(guide[i]);
      offset[i] = x_offsets[i] + tap.cell * cell, x[i] = x_fractions[i], z[i] = tap.fraction;
    }
  }

  // N values of pixel i at the nearer depth, and how they change towards the farther one.
  template <int N>
  FLEXNET_INLINE void read(int i, const T* slab, int64_t cell, int64_t column, Vec<T, N>& near,
                           Vec<T, N>& change) const {
    const T* at = slab + offset[i];
    const Vec<T, N> a = load<T, N>(at), b = load<T, N>(at + cell);
    near = a + x[i] * (load<T, N>(at + column) - a);
    change = b + x[i] * (load<T, N>(at + column + cell) - b) - near;
  }

  // Pixel i's matrix of at most 4 x 4, times (r, g, b, 1), at the widest vectors there are.
  FLEXNET_INLINE Vec<T, 4> affine(int i, const T* slab, int64_t column, T r, T g, T b) const {
    constexpr int N = kLanes<T> < 4 ? 4 : kLanes<T>;
    Vec<T, 4> columns[4];
    FLEXNET_UNROLL for (int part = 0; part < 16; part += N) {
      Vec<T, N> near, change;
      read<N>(i, slab + part, 16, column, near, change);
      store(columns + part / 4, near + z[i] * change);
    }
    return (columns[3] + r * columns[0]) + (g * columns[1] + b * columns[2]);
  }
};

}  // namespace flexnet
