// Turns a contract function into a Python function. Every backend links the same bindings.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "common/array.h"

namespace nanobind::detail {

template <>
struct type_caster<flexnet::Array> {
  NB_TYPE_CASTER(flexnet::Array, const_name("ndarray | None"))
  make_caster<ndarray<c_contig>> owner;

  bool from_python(handle source, uint32_t, cleanup_list* cleanup) noexcept {
    using flexnet::DType;
    if (source.is_none()) return true;
    // No flags: a converted copy would swallow the kernel's writes.
    if (!owner.from_python(source, 0, cleanup)) return false;
    const auto& array = owner.value;
    if (array.ndim() > flexnet::Array::kMaxDims) return false;
    value.data = array.data();
    for (size_t axis = 0; axis < array.ndim(); ++axis) value.shape[axis] = array.shape(axis);
    value.dtype = array.dtype() == dtype<float>()      ? DType::f32
                  : array.dtype() == dtype<double>()   ? DType::f64
                  : array.dtype() == dtype<int32_t>()  ? DType::i32
                  : array.dtype() == dtype<int64_t>()  ? DType::i64
                  : array.dtype() == dtype<uint8_t>()  ? DType::u8
                  : array.dtype() == dtype<uint16_t>() ? DType::u16
                                                       : DType::none;
    return bool(value);
  }
};

}  // namespace nanobind::detail

namespace flexnet {

// Python calls it as `name(threads, stream, *args)`. The GIL is released while it runs.
template <class Result, class... Args>
void bind(nanobind::module_& module, const char* name, Result (*kernel)(Context, Args...)) {
  module.def(
      name,
      [kernel](int threads, uintptr_t stream, Args... args) {
        nanobind::gil_scoped_release released;
        return kernel(Context{threads, stream}, args...);
      },
      nanobind::arg(), nanobind::arg(), ((void)sizeof(Args), nanobind::arg().none())...);
}

}  // namespace flexnet
