#include <algorithm>

#include "bilateral/bilateral.h"
#include "bilateral/slab_cpu.h"

namespace flexnet {
namespace {

// Matrix sizes known at compile time. kOutputs = 0 leaves them to run time.
template <int kOutputs, int kTerms, int kInputs>
struct Sizes {
  static constexpr bool kAffine = kOutputs == 3 && kTerms == 4 && kInputs == 3;
  SliceShape shape;
  int outputs() const { return kOutputs ? kOutputs : shape.outputs; }
  int terms() const { return kOutputs ? kTerms : shape.terms; }
  int inputs() const { return kOutputs ? kInputs : shape.inputs; }
  int64_t cell() const { return (outputs() + 3) / 4 * terms() * 4; }
};

template <class Body>
void with_sizes(SliceShape s, Body body) {
  if (s.outputs == 3 && s.terms == 4 && s.inputs == 3) return body(Sizes<3, 4, 3>{s});
  if (s.inputs == 0 && s.outputs == 1) return body(Sizes<1, 1, 0>{s});
  if (s.inputs == 0 && s.outputs == 2) return body(Sizes<2, 1, 0>{s});
  if (s.inputs == 0 && s.outputs == 12) return body(Sizes<12, 1, 0>{s});
  body(Sizes<0, 0, 0>{s});
}

template <class T>
FLEXNET_INLINE T total(Vec<T, 4> quad) {
  return fold<T, 4>(quad, [](auto a, auto b) { return a + b; });
}

template <class T, class S>
void forward_row(const Slabs<T>& slabs, S sizes, const T* slab, const T* guide, const T* input,
                 T* out) {
  const int64_t width = slabs.shape.width, column = slabs.column;
  Taps<T> taps;
  for (int64_t first = 0; first < width; first += taps.kPixels) {
    const int count = int(lesser<int64_t>(taps.kPixels, width - first));
    taps.locate(slabs, guide + first, first, count);
    for (int i = 0; i < count; ++i, input += sizes.inputs(), out += sizes.outputs()) {
      for (int o = 0; o < sizes.outputs(); o += 4) {
        Vec<T, 4> sum{};
        if constexpr (S::kAffine) {
          sum = taps.affine(i, slab, column, input[0], input[1], input[2]);
        } else {
          for (int j = 0; j < sizes.terms(); ++j) {
            Vec<T, 4> near, change;
            taps.template read<4>(i, slab + o * sizes.terms() + 4 * j, sizes.cell(), column, near,
                                  change);
            const Vec<T, 4> value = near + taps.z[i] * change;
            sum += j < sizes.inputs() ? value * input[j] : value;
          }
        }
        // A whole quad spills into the next pixels, which are written afterwards.
        if ((width - first - i) * sizes.outputs() - o >= 4) {
          store(out + o, sum);
        } else {
          for (int lane = 0; lane < lesser(4, sizes.outputs() - o); ++lane)
            out[o + lane] = sum[lane];
        }
      }
    }
  }
}

template <class T, class S>
void backward_row(const Slabs<T>& slabs, S sizes, const T* slab, const T* guide, const T* input,
                  const T* grad, T* grad_slab, T* grad_guide, T* grad_input) {
  using Quad = Vec<T, 4>;
  const int64_t width = slabs.shape.width, column = slabs.column, cell = sizes.cell();
  const Axis<T> z_axis = slabs.z_axis;
  const int terms = sizes.terms();
  Taps<T> taps;
  for (int64_t first = 0; first < width; first += taps.kPixels) {
    const int count = int(lesser<int64_t>(taps.kPixels, width - first));
    taps.locate(slabs, guide + first, first, count);
    for (int i = 0; i < count; ++i) {
      const int64_t x = first + i;
      const T* pixel = input + x * sizes.inputs();
      const T fx = taps.x[i], fz = taps.z[i];
      const T weights[4] = {(1 - fx) * (1 - fz), (1 - fx) * fz, fx * (1 - fz), fx * fz};
      const int64_t corners[4] = {0, cell, column, column + cell};
      T* grad_taps = grad_slab ? grad_slab + taps.offset[i] : nullptr;
      Quad along_depth{};
      for (int o = 0; o < sizes.outputs(); o += 4) {
        const T* from = grad + x * sizes.outputs() + o;
        const int left = sizes.outputs() - o;
        const Quad g{from[0], left > 1 ? from[1] : 0, left > 2 ? from[2] : 0,
                     left > 3 ? from[3] : 0};
        _Pragma("GCC unroll 4") for (int j = 0; j < terms; ++j) {
          const int64_t at = o * sizes.terms() + 4 * j;
          const Quad pull = j < sizes.inputs() ? g * pixel[j] : g;
          Quad near, change;
          taps.template read<4>(i, slab + at, cell, column, near, change);
          along_depth += pull * change;
          if (grad_input && j < sizes.inputs()) {
            T& target = grad_input[x * sizes.inputs() + j];
            target = (o ? target : 0) + total<T>(g * (near + fz * change));
          }
          if (!grad_taps) continue;
          FLEXNET_UNROLL for (int corner = 0; corner < 4; ++corner) {
            T* target = grad_taps + corners[corner] + at;
            store(target, load<T, 4>(target) + weights[corner] * pull);
          }
        }
      }
      if (grad_guide) grad_guide[x] = total<T>(along_depth) * z_axis.slope(guide[x]);
    }
  }
}

// Image rows that lie between the same two grid rows, and sum their gradient on their own.
struct Band {
  int64_t image, begin, end;
  int cell;
};

std::vector<Band> bands_of(SliceShape shape, Axis<double> y_axis) {
  constexpr int64_t kMostRows = 64;
  std::vector<Band> bands;
  for (int64_t image = 0; image < shape.batch; ++image) {
    for (int64_t y = 0; y < shape.height; ++y) {
      const int cell = y_axis.tap(double(y)).cell;
      if (y == 0 || bands.back().cell != cell || y - bands.back().begin == kMostRows) {
        bands.push_back({image, y, y, cell});
      }
      bands.back().end = y + 1;
    }
  }
  return bands;
}

template <class T>
T* advance(T* values, int64_t count) {
  return values ? values + count : nullptr;
}

}  // namespace

void slice_apply(Context context, In grid, In guide, In input, bool align_corners, Out out) {
  const SliceShape s(grid, guide.shape[1], guide.shape[2], input.shape[3]);
  with_float(grid, [&](auto zero) {
    using T = decltype(zero);
    const Slabs<T> slabs(context, grid, s, align_corners);
    const int64_t rows = s.batch * s.height;
    // Long stretches keep two threads from faulting in the same huge page.
    const int64_t grain = greater<int64_t>(8, rows / (4 * context.threads));
    with_sizes(s, [&](auto sizes) {
      parallel_for(context, rows, grain, [&](int64_t begin, int64_t end) {
        Buffer<T> slab(slabs.size);
        for (int64_t row = begin; row < end; ++row) {
          const int64_t at = row * s.width;
          slabs.blend(row / s.height, row % s.height, slab.data());
          forward_row(slabs, sizes, slab.data(), guide.as<T>() + at,
                      advance(input.as<T>(), at * s.inputs), out.as<T>() + at * s.outputs);
        }
      });
    });
  });
}

void slice_apply_backward(Context context, In grid, In guide, In input, In grad, bool align_corners,
                          bool, Out grad_grid, Out grad_guide, Out grad_input) {
  const SliceShape s(grid, guide.shape[1], guide.shape[2], input.shape[3]);
  with_float(grid, [&](auto zero) {
    using T = decltype(zero);
    const Slabs<T> slabs(context, grid, s, align_corners);
    const int64_t size = slabs.size;
    const std::vector<Band> bands = bands_of(s, slabs.y_axis);
    Buffer<T> sums(grad_grid ? bands.size() * 2 * size : 0);
    with_sizes(s, [&](auto sizes) {
      parallel_for(context, bands.size(), 1, [&](int64_t index, int64_t) {
        const Band band = bands[index];
        Buffer<T> slab(size), grad_slab(grad_grid ? size : 0);
        for (int64_t y = band.begin; y < band.end; ++y) {
          const int64_t at = (band.image * s.height + y) * s.width;
          slabs.blend(band.image, y, slab.data());
          backward_row(slabs, sizes, slab.data(), guide.as<T>() + at,
                       advance(input.as<T>(), at * s.inputs), grad.as<T>() + at * s.outputs,
                       grad_grid ? grad_slab.data() : nullptr, advance(grad_guide.as<T>(), at),
                       advance(grad_input.as<T>(), at * s.inputs));
          if (!grad_grid) continue;
          const T fraction = T(slabs.y_axis.tap(double(y)).fraction);
          T *upper = &sums[index * 2 * size], *lower = upper + size;
          for (int64_t i = 0; i < size; i += kLanes<T>) {
            const Vec<T> value = load(&grad_slab[i]);
            store(upper + i, load(upper + i) + (1 - fraction) * value);
            store(lower + i, load(lower + i) + fraction * value);
            store(&grad_slab[i], Vec<T>{});
          }
        }
      });
    });
    if (!grad_grid) return;
    T* result = grad_grid.as<T>();
    const int64_t per_image = bands.size() / s.batch;
    parallel_for(context, bands.size(), per_image, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const Band band = bands[index];
        for (int side = 0; side < 2 && band.cell + side < s.rows; ++side) {
          const T* sum = &sums[(index * 2 + side) * size];
          slabs.each_value(band.image * s.rows + band.cell + side,
                           [&](int64_t target, int64_t at) { result[target] += sum[at]; });
        }
      }
    });
  });
}

}  // namespace flexnet
