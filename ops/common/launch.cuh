// Launching kernels. tests/simulator has its own <cuda_runtime.h>, which runs them on the host.
#pragma once

#include <cuda_runtime.h>

#include <string>

#include "common/array.h"

namespace flexnet {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;
constexpr size_t kSharedBytes = 48 << 10;  // what every GPU gives a block without being asked

// The block's shared memory, of the size that `launch` was given.
template <class T>
__device__ __forceinline__ T* shared_memory() {
#ifdef FLEXNET_SIMULATOR
  return static_cast<T*>(simulator::shared_memory());
#else
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
#endif
}

inline void check(cudaError_t error) {
  if (!error) return;
  cudaGetLastError();
  throw std::runtime_error(std::string("flexnet: a CUDA kernel failed: ") +
                           cudaGetErrorString(error));
}

// The grid is capped, so a kernel steps through its `blocks` with FLEXNET_EACH_BLOCK.
template <auto kKernel, class... Args>
void launch(Context context, int64_t blocks, int threads, size_t shared_bytes, Args... args) {
  if (blocks <= 0) return;
  int64_t most_blocks = INT32_MAX;
#ifdef FLEXNET_SIMULATOR
  most_blocks = simulator::note_launch<kKernel>();
#endif
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(unsigned(lesser(blocks, most_blocks)));
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = reinterpret_cast<cudaStream_t>(context.stream);
  check(cudaLaunchKernelEx(&config, kKernel, args...));
}

#define FLEXNET_EACH_BLOCK(block, blocks) \
  for (int64_t block = blockIdx.x; block < (blocks); block += gridDim.x)

template <class Item>
__global__ void __launch_bounds__(256, 1) for_each_kernel(int64_t count, Item item) {
  FLEXNET_EACH_BLOCK(block, ceil_div(count, 256)) {
    const int64_t i = block * 256 + threadIdx.x;
    if (i < count) item(i);
  }
}

// How many rows an item of `for_each` should take, where it can take several.
constexpr int kRowsTogether = 1;

// Calls `item(i)` for each i in [0, count), one thread each.
template <class Item>
void for_each(Context context, int64_t count, Item item) {
  launch<for_each_kernel<Item>>(context, ceil_div(count, 256), 256, 0, count, item);
}

// N values that move in one load or store.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];
  FLEXNET_SHARED T& operator[](int i) { return values[i]; }
  FLEXNET_SHARED T operator[](int i) const { return values[i]; }
  static FLEXNET_SHARED Pack load(const T* source) {
    return *reinterpret_cast<const Pack*>(source);
  }
  FLEXNET_SHARED void store(T* target) const { *reinterpret_cast<Pack*>(target) = *this; }
};

// Calls `body(T{}, Int<N>{})`, with 16-byte packs where every row of every array is aligned.
template <class Body>
void with_packs(In like, int64_t channels, std::initializer_list<const Array*> arrays, Body body) {
  with_float(like, [&](auto zero) {
    constexpr int kWide = 16 / sizeof(zero);
    bool aligned = channels % kWide == 0;
    for (const Array* array : arrays) aligned &= reinterpret_cast<uintptr_t>(array->data) % 16 == 0;
    aligned ? body(zero, Int<kWide>{}) : body(zero, Int<1>{});
  });
}

}  // namespace flexnet
