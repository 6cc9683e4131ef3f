// A block takes a stretch of one image row. It blends the two grid rows around it into shared
// memory, after which a pixel needs four taps.
#pragma once

#include "bilateral/coordinates.h"
#include "common/launch.cuh"

namespace flexnet {

constexpr int kSliceThreads = 128;

template <class T>
struct Slicer {
  const T* grid;
  SliceShape shape;
  Axis<T> x_axis, y_axis, z_axis;
  int64_t cell;                     // values in one
  int stretch = 4 * kSliceThreads;  // pixels

  Slicer(In grid, SliceShape shape, bool align_corners)
      : grid(grid.as<T>()),
        shape(shape),
        x_axis(Axis<T>::of_pixels(shape.width, shape.columns, align_corners)),
        y_axis(Axis<T>::of_pixels(shape.height, shape.rows, align_corners)),
        z_axis(Axis<T>::of_guide(shape.depth, align_corners)),
        cell(int64_t(shape.outputs) * shape.terms) {
    while (stretch >= 16 && !fits()) stretch /= 2;
    if (!fits()) stretch = kSliceThreads;
  }

  size_t slab_bytes() const {
    const int64_t columns =
        lesser<int64_t>(shape.columns, int64_t(stretch * x_axis.scale * 1.01) + 4);
    return columns * shape.depth * cell * sizeof(T);
  }
  // A grid too fine or too deep for shared memory is read where it lies.
  bool fits() const { return slab_bytes() <= kSharedBytes; }
  bool is_affine() const { return shape.outputs == 3 && shape.terms == 4 && shape.inputs == 3; }
  FLEXNET_SHARED int64_t blocks() const {
    return shape.batch * shape.height * ceil_div(shape.width, stretch);
  }
};

template <class T, bool kStaged>
struct Slab {
  const Slicer<T>& slicer;
  int64_t first_pixel;  // in (B, H, W)
  int first_x, count, first_column;
  const T *upper, *lower;
  T y_fraction;

  __device__ Slab(const Slicer<T>& slicer, int64_t block) : slicer(slicer) {
    const SliceShape& s = slicer.shape;
    const int64_t stretches = ceil_div(s.width, slicer.stretch), row = block / stretches;
    first_x = int(block - row * stretches) * slicer.stretch, first_pixel = row * s.width + first_x;
    count = int(lesser<int64_t>(slicer.stretch, s.width - first_x));
    first_column = slicer.x_axis.tap(T(first_x)).cell;
    const Tap<T> y = slicer.y_axis.tap(T(row % s.height));
    const int64_t column = s.depth * slicer.cell;
    upper = slicer.grid + ((row / s.height * s.rows + y.cell) * s.columns + first_column) * column;
    lower = y.cell + 1 < s.rows ? upper + s.columns * column : upper, y_fraction = y.fraction;
    if constexpr (kStaged) {
      const int last_column =
          lesser(slicer.x_axis.tap(T(first_x + count - 1)).cell + 1, s.columns - 1);
      __syncthreads();  // the last slab has been read
      for (int i = threadIdx.x; i < (last_column - first_column + 1) * column; i += kSliceThreads) {
        shared_memory<T>()[i] = blended(i);
      }
      __syncthreads();
    }
  }

  __device__ __forceinline__ T blended(int64_t at) const {
    return upper[at] + y_fraction * (lower[at] - upper[at]);
  }

  // Where one pixel reads the slab.
  struct Taps {
    std::conditional_t<kStaged, int, int64_t> at, x_step, z_step;
    T x, z;
  };

  __device__ __forceinline__ Taps taps(int pixel, T guide) const {
    using Index = decltype(Taps::at);
    const Tap<T> x = slicer.x_axis.tap(T(first_x + pixel)), z = slicer.z_axis.tap(guide);
    const Index cell = Index(slicer.cell), column = cell * slicer.shape.depth;
    return {(x.cell - first_column) * column + z.cell * cell,
            x.cell + 1 < slicer.shape.columns ? column : 0,
            z.cell + 1 < slicer.shape.depth ? cell : 0, x.fraction, z.fraction};
  }

  // N values of the pixel's matrix from `entry` on, and their slope along the depth.
  template <int N>
  __device__ __forceinline__ void read(const Taps& taps, int entry, Pack<T, N>& value,
                                       Pack<T, N>& slope) const {
    auto tap = [&](auto offset) {
      if constexpr (kStaged) {
        return Pack<T, N>::load(shared_memory<T>() + taps.at + entry + offset);
      } else {
        return Pack<T, 1>{blended(taps.at + entry + offset)};
      }
    };
    const Pack<T, N> a = tap(0), b = tap(taps.x_step), c = tap(taps.z_step),
                     d = tap(taps.x_step + taps.z_step);
    for (int i = 0; i < N; ++i) {
      const T near = a[i] + taps.x * (b[i] - a[i]);
      slope[i] = c[i] + taps.x * (d[i] - c[i]) - near, value[i] = near + taps.z * slope[i];
    }
  }

  // Output o of the pixel (r, g, b), for a grid of 3 x 4 matrices.
  __device__ __forceinline__ T affine(const Taps& taps, int o, T r, T g, T b) const {
    constexpr int N = kStaged ? 4 : 1;
    const T terms[4] = {r, g, b, 1};
    T sum = 0;
#pragma unroll
    for (int j = 0; j < 4; j += N) {
      Pack<T, N> value, slope;
      read<N>(taps, 4 * o + j, value, slope);
      for (int i = 0; i < N; ++i) sum += value[i] * terms[j + i];
    }
    return sum;
  }
};

}  // namespace flexnet
