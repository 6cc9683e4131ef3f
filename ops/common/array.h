// The two argument types that every kernel takes. Python owns all memory.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <type_traits>

#ifdef __CUDACC__
#define FLEXNET_SHARED __host__ __device__ __forceinline__
#else
#define FLEXNET_SHARED inline __attribute__((always_inline))
#endif

namespace flexnet {

enum class DType { none, f32, f64, i32, i64, u8, u16 };

template <class T>
constexpr DType dtype_of = std::is_same_v<T, float>      ? DType::f32
                           : std::is_same_v<T, double>   ? DType::f64
                           : std::is_same_v<T, int32_t>  ? DType::i32
                           : std::is_same_v<T, int64_t>  ? DType::i64
                           : std::is_same_v<T, uint8_t>  ? DType::u8
                           : std::is_same_v<T, uint16_t> ? DType::u16
                                                         : DType::none;

// A contiguous array on the backend's device. Python's None arrives as an absent array.
struct Array {
  static constexpr int kMaxDims = 6;
  void* data = nullptr;
  DType dtype = DType::none;
  int64_t shape[kMaxDims] = {};

  explicit operator bool() const { return dtype != DType::none; }

  template <class T>
  T* as() const {
    if (*this && dtype != dtype_of<T>) throw std::invalid_argument("array has the wrong dtype");
    return static_cast<T*>(data);
  }
};

using In = const Array&;   // only read
using Out = const Array&;  // written

struct Context {
  int threads;       // CPU: torch.get_num_threads()
  uintptr_t stream;  // CUDA: torch's current stream
};

// Calls `body` with a float or a double, whichever `array` holds.
template <class Body>
auto with_float(In array, Body body) {
  if (array.dtype == DType::f64) return body(double{});
  return body(float{});
}

// Calls `body` with a uint8_t or a uint16_t, whichever `array` holds.
template <class Body>
auto with_pixel(In array, Body body) {
  if (array.dtype == DType::u16) return body(uint16_t{});
  return body(uint8_t{});
}

template <int N>
using Int = std::integral_constant<int, N>;

FLEXNET_SHARED int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The cloud of a packed batch that holds `row`, which lies below offsets[clouds].
FLEXNET_SHARED int64_t cloud_holding(const int64_t* offsets, int64_t clouds, int64_t row) {
  int64_t low = 0;
  for (int64_t high = clouds; high - low > 1;) {
    const int64_t middle = (low + high) / 2;
    (offsets[middle] <= row ? low : high) = middle;
  }
  return low;
}

// Both return `b` when either side is NaN, as the x86 instructions do.
template <class T>
FLEXNET_SHARED T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
FLEXNET_SHARED T greater(T a, T b) {
  return a > b ? a : b;
}

template <class T>
FLEXNET_SHARED bool all_finite(const T* values, int count) {
  bool finite = true;
  for (int i = 0; i < count; ++i) finite &= values[i] - values[i] == 0;
  return finite;
}

}  // namespace flexnet
