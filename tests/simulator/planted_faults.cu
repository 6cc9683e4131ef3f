// A kernel with faults that can be switched on, to show that the simulator finds them; and the
// simulator's own bindings.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "common/binding.h"
#include "common/launch.cuh"

namespace flexnet {
namespace {

// tests/ops/test_simulator.py has the same list.
enum Fault {
  kNone,
  kNoBarrier,
  kWriteBeyond,
  kSharedBeyond,
  kShuffleMask,
  kDeadlock,
  kBlockSize,
  kSharedSize,
  kNoWrite
};

// Reverses 64 values, then swaps them in pairs.
__global__ void planted_kernel(int fault, const float* values, float* out) {
  float* staged = shared_memory<float>();
  const int i = threadIdx.x;
  staged[i + (fault == kSharedBeyond)] = values[i];
  if (fault == kDeadlock && i == 3) __syncwarp();
  if (fault != kNoBarrier) __syncthreads();
  const unsigned mask = fault == kShuffleMask ? 0x55555555u << i % 2 : kAllLanes;
  const float value = __shfl_xor_sync(mask, staged[63 - i], 1);
  if (fault != kNoWrite || i != 5) out[i + (fault == kWriteBeyond)] = value;
}

void planted(Context context, In values, int fault, Out out) {
  launch<planted_kernel>(context, 1, fault == kBlockSize ? 1025 : 64,
                         fault == kSharedSize ? 49 << 10 : 256, fault, values.as<float>(),
                         out.as<float>());
}

}  // namespace

void bind_simulator(nanobind::module_& module) {
  bind(module, "planted", &planted);
#ifdef __SANITIZE_ADDRESS__
  module.attr("sanitized") = true;
#else
  module.attr("sanitized") = false;
#endif
  module.def("launches", [] { return simulator::launches(); });
  module.def("configure", [](uint64_t seed, int64_t most_blocks) {
    simulator::seed = seed, simulator::most_blocks = most_blocks;
  });
}

}  // namespace flexnet
