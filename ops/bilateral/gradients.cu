// Slicing, backward.
#include "bilateral/bilateral.h"
#include "bilateral/slab.cuh"

namespace flexnet {
namespace {

template <class T>
struct Gradients {
  const T *guide, *input, *grad;
  T *grad_grid, *grad_guide, *grad_input;
};

// The gradients of the guide and the input, with a thread per pixel.
template <class T, bool kStaged>
__global__ void __launch_bounds__(kSliceThreads)
    pixel_kernel(const Slicer<T> slicer, const Gradients<T> g) {
  const SliceShape& s = slicer.shape;
  FLEXNET_EACH_BLOCK(block, slicer.blocks()) {
    const Slab<T, kStaged> slab(slicer, block);
    for (int i = threadIdx.x; i < slab.count; i += kSliceThreads) {
      const int64_t at = slab.first_pixel + i;
      const auto taps = slab.taps(i, g.guide[at]);
      T along_depth = 0;
      for (int j = 0; j < s.terms; ++j) {
        T pull = 0, tilt = 0;
        for (int o = 0; o < s.outputs; ++o) {
          Pack<T, 1> value, slope;
          slab.read(taps, o * s.terms + j, value, slope);
          pull += g.grad[at * s.outputs + o] * value[0],
              tilt += g.grad[at * s.outputs + o] * slope[0];
        }
        along_depth += j < s.inputs ? tilt * g.input[at * s.inputs + j] : tilt;
        if (g.grad_input && j < s.inputs) g.grad_input[at * s.inputs + j] = pull;
      }
      if (g.grad_guide) g.grad_guide[at] = along_depth * slicer.z_axis.slope(g.guide[at]);
    }
  }
}

// The first pixel that reads `cell`, or a later one, as its lower tap.
template <class T>
__device__ int64_t first_pixel(Axis<T> axis, int64_t pixels, int cell) {
  int64_t low = 0, high = pixels;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (axis.tap(T(middle)).cell < cell)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

constexpr int kGridThreads = 256, kEntries = 16, kBins = 16;
constexpr int kOwners = 4 * kEntries, kGroups = kGridThreads / kOwners;

// How the grid's gradient is cut into blocks.
struct Division {
  int slices;  // of the rows of pixels between four grid points
  int parity;  // of the only such patches to do, in x and y, or -1 for all
  int entry_tiles, depth_tiles;
  int64_t blocks;
};

// A block sums over pixels that lie between the same four grid points. Each thread owns one of
// those points and one matrix entry, with a column of shared memory for its depths, so nothing is
// contended. Only the block's totals go to global memory.
template <class T>
__global__ void __launch_bounds__(kGridThreads)
    grid_kernel(const Slicer<T> slicer, const Gradients<T> g, const Division division) {
  const SliceShape& s = slicer.shape;
  const int group = threadIdx.x / kOwners, right = threadIdx.x / kEntries % 2,
            down = threadIdx.x / kEntries / 2 % 2;
  T* sums = shared_memory<T>() + threadIdx.x;
  FLEXNET_EACH_BLOCK(block, division.blocks) {
    int64_t image = block;
    auto digit = [&](int base) {
      const int value = int(image % base);
      image /= base;
      return value;
    };
    const int slice = digit(division.slices), first_bin = digit(division.depth_tiles) * kBins;
    const int entry = digit(division.entry_tiles) * kEntries + threadIdx.x % kEntries;
    const int column = digit(s.columns), row = digit(s.rows);
    if (division.parity >= 0 && division.parity != row % 2 * 2 + column % 2) continue;
    const unsigned bins = lesser(kBins, s.depth - first_bin);
    const bool owns = entry < slicer.cell && column + right < s.columns && row + down < s.rows;
    const int o = entry / s.terms, j = entry % s.terms;
    const int64_t left = first_pixel(slicer.x_axis, s.width, column),
                  end = first_pixel(slicer.x_axis, s.width, column + 1);
    const int64_t bottom = first_pixel(slicer.y_axis, s.height, row + 1);
    __syncthreads();  // the last sums have been read
    for (unsigned bin = 0; bin < bins; ++bin) sums[bin * kGridThreads] = 0;
    for (int64_t y = first_pixel(slicer.y_axis, s.height, row) + slice; owns && y < bottom;
         y += division.slices) {
      const T fy = slicer.y_axis.tap(T(y)).fraction;
      for (int64_t x = left + group; x < end; x += kGroups) {
        const int64_t at = (image * s.height + y) * s.width + x;
        const T fx = slicer.x_axis.tap(T(x)).fraction;
        T pull = (down ? fy : 1 - fy) * (right ? fx : 1 - fx) * g.grad[at * s.outputs + o];
        if (j < s.inputs) pull *= g.input[at * s.inputs + j];
        const Tap<T> z = slicer.z_axis.tap(g.guide[at]);
        const unsigned bin = z.cell - first_bin;
        if (bin < bins) sums[bin * kGridThreads] += (1 - z.fraction) * pull;
        if (bin + 1 < bins) sums[(bin + 1) * kGridThreads] += z.fraction * pull;
      }
    }
    __syncthreads();
    for (unsigned bin = group; owns && bin < bins; bin += kGroups) {
      T total = 0;
      for (int other = 0; other < kGroups; ++other)
        total += shared_memory<T>()[bin * kGridThreads + other * kOwners + threadIdx.x % kOwners];
      const int64_t point = (image * s.rows + row + down) * s.columns + column + right;
      atomicAdd(g.grad_grid + (point * s.depth + first_bin + bin) * slicer.cell + entry, total);
    }
  }
}

// Patches of one parity share no grid point, so four launches add in a fixed order.
template <class T>
void launch_grid(Context context, const Slicer<T>& slicer, const Gradients<T>& g,
                 bool deterministic) {
  const SliceShape& s = slicer.shape;
  const int64_t patch_rows = ceil_div(s.height, s.rows),
                patch = patch_rows * ceil_div(s.width, s.columns);
  Division division{deterministic ? 1 : int(lesser(patch_rows, ceil_div(patch, 512))), -1,
                    int(ceil_div(slicer.cell, kEntries)), int(ceil_div(s.depth, kBins)), 0};
  division.blocks =
      s.batch * s.rows * s.columns * division.entry_tiles * division.depth_tiles * division.slices;
  const size_t bytes = lesser(kBins, s.depth) * kGridThreads * sizeof(T);
  for (int pass = 0; pass < (deterministic ? 4 : 1); ++pass) {
    division.parity = deterministic ? pass : -1;
    launch<grid_kernel<T>>(context, division.blocks, kGridThreads, bytes, slicer, g, division);
  }
}

}  // namespace

void slice_apply_backward(Context context, In grid, In guide, In input, In grad, bool align_corners,
                          bool deterministic, Out grad_grid, Out grad_guide, Out grad_input) {
  with_float(grid, [&](auto zero) {
    using T = decltype(zero);
    const Slicer<T> slicer(grid, SliceShape(grid, guide.shape[1], guide.shape[2], input.shape[3]),
                           align_corners);
    const Gradients<T> g{guide.as<T>(),     input.as<T>(),      grad.as<T>(),
                         grad_grid.as<T>(), grad_guide.as<T>(), grad_input.as<T>()};
    if (grad_grid) launch_grid(context, slicer, g, deterministic);
    if (!grad_guide && !grad_input) return;
    if (slicer.fits()) {
      launch<pixel_kernel<T, true>>(context, slicer.blocks(), kSliceThreads, slicer.slab_bytes(),
                                    slicer, g);
    } else {
      launch<pixel_kernel<T, false>>(context, slicer.blocks(), kSliceThreads, 0, slicer, g);
    }
  });
}

}  // namespace flexnet
