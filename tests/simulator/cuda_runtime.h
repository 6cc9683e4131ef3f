// The part of CUDA that the kernels use, on the host. Each thread of a block is a fibre that runs
// until it waits for others; scheduler.cpp picks the next one at random.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <string>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

using cudaStream_t = void*;
using cudaError_t = int;
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace simulator {

inline uint64_t seed = 0;
inline int64_t most_blocks = INT32_MAX;  // lowered, it makes blocks loop, as a huge input would
inline std::string fault;

// How often each kernel in the module has been launched, from zero.
inline std::map<std::string, int64_t>& launches() {
  static std::map<std::string, int64_t> counts;
  return counts;
}
template <auto kKernel>
const char* name_of() {
  return __PRETTY_FUNCTION__;
}
template <auto kKernel>
inline int64_t& launch_count = launches()[name_of<kKernel>()];
template <auto kKernel>
int64_t note_launch() {
  ++launch_count<kKernel>;
  return most_blocks;
}

bool run(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
void* shared_memory();
void barrier(int line);
void abort_thread(const char* cause, int line);

// Waits for the lanes in `mask`. Returns lane `source`'s value, or, for -1, a bit for each value.
uint64_t exchange(unsigned mask, uint64_t value, int source, int line);

}  // namespace simulator

template <class... Parameters, class... Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Args... args) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel's parameters are limited");
  return !simulator::run(*config, [&] { kernel(args...); });
}
inline cudaError_t cudaGetLastError() { return 0; }
inline const char* cudaGetErrorString(cudaError_t) { return simulator::fault.c_str(); }

inline void __syncthreads(int line = __builtin_LINE()) { simulator::barrier(line); }
inline unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
  return unsigned(simulator::exchange(mask, vote, -1, line));
}
inline bool __any_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
  return __ballot_sync(mask, vote, line);
}
inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) {
  __ballot_sync(mask, false, line);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int line = __builtin_LINE()) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = simulator::exchange(mask, bits, source & 31, line);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int step, int line = __builtin_LINE()) {
  return __shfl_sync(mask, value, threadIdx.x ^ step, line);
}

inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

template <class T>
T atomicAdd(T* target, T value) {
  const T before = *target;
  *target += value;
  return before;
}
