// CPU threading. OpenMP resolves to torch's own runtime, so the two share one pool.
#pragma once

#include <atomic>
#include <exception>

#include "common/array.h"

namespace flexnet {

// Calls `body(begin, end)` on pieces of [0, count), each `grain` long, in any order.
template <class Body>
void parallel_for(Context context, int64_t count, int64_t grain, Body body) {
  const int64_t pieces = ceil_div(count, grain);
  std::atomic<int64_t> next{0};
  std::exception_ptr failure;
  auto work = [&] {
    try {
      for (int64_t piece; (piece = next++) < pieces;) {
        body(piece * grain, lesser(count, (piece + 1) * grain));
      }
    } catch (...) {
#pragma omp critical(flexnet_failure)
      failure = std::current_exception();
    }
  };
  // One thread must stay out of OpenMP: its pool does not survive a DataLoader's fork.
  if (context.threads > 1 && pieces > 1) {
#pragma omp parallel num_threads(context.threads)
    work();
  } else {
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

// Calls `body(part, begin, end)` on [0, count), cut into as many parts as `partials` has rows.
template <class Body>
void each_part(Context context, int64_t count, In partials, Body body) {
  const int64_t grain = greater<int64_t>(1, ceil_div(count, partials.shape[0]));
  parallel_for(context, count, grain,
               [&](int64_t begin, int64_t end) { body(begin / grain, begin, end); });
}

// How many rows an item of `for_each` should take, where it can take several.
constexpr int kRowsTogether = 16;

// Calls `item(i)` for each i in [0, count). common/launch.cuh has the CUDA twin.
template <class Item>
void for_each(Context context, int64_t count, Item item) {
  parallel_for(context, count, 1024, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) item(i);
  });
}

}  // namespace flexnet
