// Orders points along a Hilbert curve. It makes no jumps, so any 32 in a row lie close together.
#include "common/launch.cuh"
#include "knn/knn.h"
#include "knn/layout.h"

namespace flexnet {
namespace {

constexpr int kSample = 256, kBits = 21;

// The 2% and 98% quantiles of a sample: one far outlier must not squeeze the rest into one cell.
template <class T>
__global__ void __launch_bounds__(kSample)
    frame_kernel(const T* points, int64_t rows, int dims, T* frame) {
  const T* point = points + rows * threadIdx.x / kSample * dims;
  T* sample = shared_memory<T>();
  FLEXNET_EACH_BLOCK(axis, 3) {
    const T own = axis < dims && all_finite(point, dims) ? point[axis] : T(NAN);
    __syncthreads();  // the last axis has been read
    sample[threadIdx.x] = own;
    __syncthreads();
    int rank = 0, count = 0;
    for (int i = 0; i < kSample; ++i) {
      count += sample[i] == sample[i];
      rank += sample[i] < own || (sample[i] == own && i < int(threadIdx.x));
    }
    if (count == 0 && threadIdx.x == 0) frame[axis] = frame[3 + axis] = 0;
    if (own == own && rank == count / 50) frame[axis] = own;
    if (own == own && rank == count - 1 - count / 50) frame[3 + axis] = own;
  }
}

// Puts two zeros after each of 21 bits.
__device__ inline uint64_t spread(uint64_t bits) {
  bits = (bits | bits << 32) & 0x1f00000000ffffu;
  bits = (bits | bits << 16) & 0x1f0000ff0000ffu;
  bits = (bits | bits << 8) & 0x100f00f00f00f00fu;
  bits = (bits | bits << 4) & 0x10c30c30c30c30c3u;
  return (bits | bits << 2) & 0x1249249249249249u;
}

// Skilling's method (2004): mirror and swap the lower bits level by level, interleave the axes,
// and read the result as a Gray code.
template <int kAxes>
__device__ uint64_t place_on_curve(uint32_t (&cell)[3]) {
  for (uint32_t level = 1u << (kBits - 1); level > 1; level >>= 1) {
#pragma unroll
    for (int d = 0; d < kAxes; ++d) {
      const uint32_t swapped = (cell[0] ^ cell[d]) & (level - 1);
      const bool is_upper = cell[d] & level;
      cell[0] ^= is_upper ? level - 1 : swapped;
      cell[d] ^= is_upper ? 0 : swapped;
    }
  }
  uint64_t code = 0;
#pragma unroll
  for (int d = 0; d < kAxes; ++d) code |= spread(cell[d]) << (2 - d);
  for (int shift = 1; shift < 64; shift *= 2) code ^= code >> shift;
  return code;
}

template <class T>
struct HilbertCode {
  const T *points, *frame;
  const int64_t* offsets;
  int64_t clouds;
  int dims, cloud_bits;
  int64_t* codes;

  __device__ void operator()(int64_t row) const {
    const T* point = points + row * dims;
    const T reach = greater(greater(frame[3] - frame[0], frame[4] - frame[1]), frame[5] - frame[2]);
    uint32_t cell[3] = {};
#pragma unroll
    for (int d = 0; d < 3; ++d) {
      if (d >= dims) continue;
      // The frame lies within one of the 8 x 8 x 8 large cells, so the curve enters it only once.
      const T place = ((point[d] - frame[d]) / reach + T(4.6)) / T(1.13) * T(1 << (kBits - 3));
      cell[d] = uint32_t(lesser(greater(place, T(0)), T((1 << kBits) - 1)));
    }
    uint64_t code = dims < 3 ? place_on_curve<2>(cell) : place_on_curve<3>(cell);
    if (!all_finite(point, dims)) code = INT64_MAX;
    const uint64_t cloud = cloud_holding(offsets, clouds, row);
    codes[row] = int64_t(cloud << (63 - cloud_bits) | code >> cloud_bits);
  }
};

}  // namespace

void hilbert_codes(Context context, In points, In offsets, Out frame, Out codes) {
  const int64_t clouds = offsets.shape[0] - 1, rows = points.shape[0];
  const int dims = int(points.shape[1]);
  int cloud_bits = 0;
  while ((int64_t{1} << cloud_bits) < clouds) ++cloud_bits;
  with_float(points, [&](auto zero) {
    using T = decltype(zero);
    launch<frame_kernel<T>>(context, rows ? 3 : 0, kSample, kSample * sizeof(T), points.as<T>(),
                            rows, dims, frame.as<T>());
    for_each(context, rows,
             HilbertCode<T>{points.as<T>(), frame.as<T>(), offsets.as<int64_t>(), clouds, dims,
                            cloud_bits, codes.as<int64_t>()});
  });
}

}  // namespace flexnet
