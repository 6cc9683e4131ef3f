// Runs a launch block by block, and fails it wherever a GPU would refuse, hang or misbehave.
#include <algorithm>
#include <mutex>
#include <numeric>
#include <random>
#include <vector>

#include "cuda_runtime.h"
#include "fibre.h"

namespace simulator {
namespace {

constexpr unsigned kMostThreads = 1024;
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kGuardBytes = 0;  // the sanitizer then sees the exact end, and reads too
#else
constexpr size_t kGuardBytes = 4096;
#endif
constexpr unsigned char kPoison = 0xff;  // NaN as a float, -1 as an index

enum class State { ready, at_barrier, in_exchange, done };

struct Thread {
  Fibre fibre;
  State state;
  int line, source;
  unsigned mask;
  uint64_t value, result;
};

Thread threads[kMostThreads];
Fibre scheduler;
unsigned current, alive, at_barrier, waiting[kMostThreads / 32], exited[kMostThreads / 32];
std::vector<unsigned> ready;
std::vector<unsigned char> shared;
const std::function<void()>* body;

void fail(const char* cause, int line) {
  if (!fault.empty()) return;
  fault = std::string(cause) + " (line " + std::to_string(line) + ", block " +
          std::to_string(blockIdx.x) + ", thread " + std::to_string(current) + ")";
}

void wake(unsigned number) { threads[number].state = State::ready, ready.push_back(number); }

void release_barrier() {
  if (at_barrier == 0 || at_barrier < alive) return;
  at_barrier = 0;
  for (unsigned number = 0, line = 0; number < blockDim.x; ++number) {
    if (threads[number].state != State::at_barrier) continue;
    if (line && int(line) != threads[number].line) fail("threads wait at different barriers", line);
    line = threads[number].line;
    wake(number);
  }
}

// Lanes that have exited need not take part, but nobody may read from them.
void release_exchange(unsigned number) {
  const unsigned warp = number / 32, lanes = threads[number].mask & ~exited[warp];
  if (lanes & ~waiting[warp]) return;
  Thread* lane = threads + warp * 32;
  uint64_t votes = 0;
  for (int i = 0; i < 32; ++i) {
    if (!(lanes >> i & 1)) continue;
    if (lane[i].mask != threads[number].mask || lane[i].line != threads[number].line) return;
    votes |= uint64_t(lane[i].value != 0) << i;
  }
  for (int i = 0; i < 32; ++i) {
    if (!(lanes >> i & 1)) continue;
    const int source = lane[i].source;
    if (source >= 0 && !(lanes >> source & 1))
      fail("a shuffle reads a lane outside its mask", lane[i].line);
    lane[i].result = source < 0 ? votes : lane[source].value;
    wake(warp * 32 + i);
  }
  waiting[warp] &= ~lanes;
}

void suspend(State state) {
  threads[current].state = state;
  threads[current].fibre.switch_to(scheduler);
}

void thread_main() {
  Fibre::arrived();
  (*body)();
  suspend(State::done);
}

void after_step() {
  const unsigned warp = current / 32, bit = 1u << current % 32;
  if (threads[current].state == State::in_exchange) {
    waiting[warp] |= bit;
    return release_exchange(current);
  }
  if (threads[current].state == State::at_barrier) {
    ++at_barrier;
  } else {
    --alive, exited[warp] |= bit;
    for (unsigned i = 0; i < 32 && waiting[warp]; ++i) {
      if (waiting[warp] >> i & 1) release_exchange(warp * 32 + i);
    }
  }
  release_barrier();
}

void run_block(std::minstd_rand& random) {
  std::fill(shared.begin(), shared.end(), kPoison);
  ready.clear();
  alive = blockDim.x, at_barrier = 0;
  std::fill(std::begin(waiting), std::end(waiting), 0),
      std::fill(std::begin(exited), std::end(exited), ~0u);
  for (unsigned number = 0; number < blockDim.x; ++number) {
    exited[number / 32] &= ~(1u << number % 32);
    threads[number].fibre.start(thread_main);
    wake(number);
  }
  while (!ready.empty() && fault.empty()) {
    std::swap(ready[random() % ready.size()], ready.back());
    threadIdx.x = current = ready.back();
    ready.pop_back();
    scheduler.switch_to(threads[current].fibre);
    after_step();
  }
  if (alive) fail("deadlock: threads wait for others that never come", threads[current].line);
  auto untouched = [](unsigned char byte) { return byte == kPoison; };
  if (!std::all_of(shared.begin(), shared.begin() + kGuardBytes, untouched) ||
      !std::all_of(shared.end() - kGuardBytes, shared.end(), untouched)) {
    fail("a write outside the shared memory", 0);
  }
}

}  // namespace

void* shared_memory() { return shared.data() + kGuardBytes; }

void abort_thread(const char* cause, int line) {
  fail(cause, line);
  suspend(State::done);
}

void barrier(int line) {
  threads[current].line = line;
  suspend(State::at_barrier);
}

uint64_t exchange(unsigned mask, uint64_t value, int source, int line) {
  Thread& thread = threads[current];
  if (!(mask >> current % 32 & 1)) fail("a lane is missing from its own mask", line);
  thread.mask = mask, thread.value = value, thread.source = source, thread.line = line;
  suspend(State::in_exchange);
  return thread.result;
}

bool run(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  static std::mutex one_at_a_time;
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  fault.clear();
  gridDim = config.gridDim, blockDim = config.blockDim, body = &thread;
  if (gridDim.x < 1 || gridDim.x > INT32_MAX || blockDim.x < 1 || blockDim.x > kMostThreads ||
      config.dynamicSmemBytes > 48 << 10) {
    fault = "invalid configuration: a GPU would refuse this launch";
  } else if (gridDim.y * gridDim.z * blockDim.y * blockDim.z != 1) {
    fault = "the simulator runs one-dimensional launches only";
  }
  if (!fault.empty()) return false;
  shared = std::vector<unsigned char>(config.dynamicSmemBytes + 2 * kGuardBytes);
  std::minstd_rand random(uint32_t(++seed * 0x9e3779b97f4a7c15u >> 33));
  std::vector<unsigned> order(gridDim.x);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  for (size_t i = 0; i < order.size() && fault.empty(); ++i)
    blockIdx.x = order[i], run_block(random);
  return fault.empty();
}

}  // namespace simulator
