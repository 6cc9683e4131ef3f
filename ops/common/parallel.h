// CPU threading. Under GCC on Linux, OpenMP resolves to torch's own runtime, so the two share one
// pool. Elsewhere it would be a second runtime, which torch's aborts on, so plain threads serve.
#pragma once

#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "common/array.h"

namespace flexnet {

// Calls `work`, which does not throw, on up to `threads` threads at once.
template <class Work>
void on_threads(int threads, [[maybe_unused]] int64_t pieces, Work& work) {
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)  // a smaller team would make it start its threads anew
  work();
#else
  std::vector<std::thread> helpers;
  helpers.reserve(threads);
  try {
    for (int64_t i = 1; i < lesser<int64_t>(threads, pieces); ++i) helpers.emplace_back(work);
  } catch (const std::system_error&) {  // those that did start take all the pieces
  }
  work();
  for (std::thread& helper : helpers) helper.join();
#endif
}

// Calls `body(begin, end)` on pieces of [0, count), each `grain` long, in any order.
template <class Body>
void parallel_for(Context context, int64_t count, int64_t grain, Body body) {
  const int64_t pieces = ceil_div(count, grain);
  std::atomic<int64_t> next{0};
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure;
  auto work = [&] {
    try {
      for (int64_t piece; (piece = next++) < pieces;) {
        body(piece * grain, lesser(count, (piece + 1) * grain));
      }
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  };
  // One thread must stay out of OpenMP: its pool does not survive a DataLoader's fork.
  if (context.threads > 1 && pieces > 1) {
    on_threads(context.threads, pieces, work);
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
