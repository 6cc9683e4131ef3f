// A check inside a CUDA kernel, where the host could not look without waiting for the device.
// As with torch's own indexing, it prints its message, and the next wait for the GPU raises.
#pragma once

#if defined(__CUDA_ARCH__)
#undef NDEBUG
#include <cassert>
#define FLEXNET_REQUIRE(condition, message) assert((condition) && "flexnet: " message)
#elif defined(FLEXNET_SIMULATOR)
#include <cuda_runtime.h>
#define FLEXNET_REQUIRE(condition, message) \
  ((condition) ? void() : simulator::abort_thread("device-side assert: " message, __LINE__))
#else
#define FLEXNET_REQUIRE(condition, message)
#endif
