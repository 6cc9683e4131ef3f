// Row numbers in vectors, beside the values that they belong to.
#pragma once

#include "common/simd.h"

namespace flexnet {

// Source rows, as wide as the lanes of T.
template <class T>
using Rows = Vec<LaneInt<T>>;

template <class T, class Lanes>
FLEXNET_INLINE Rows<T> load_rows(const int32_t* source, Lanes lanes) {
  if constexpr (sizeof(T) == 4) {
    return load_some(source, lanes);
  } else {
    Rows<T> rows{};
    for (int lane = 0; lane < lanes; ++lane) rows[lane] = source[lane];
    return rows;
  }
}

template <class T, class Lanes>
FLEXNET_INLINE void store_rows(int32_t* target, Rows<T> rows, Lanes lanes) {
  if constexpr (sizeof(T) == 4) {
    store_some(target, rows, lanes);
  } else {
    for (int lane = 0; lane < lanes; ++lane) target[lane] = int32_t(rows[lane]);
  }
}

}  // namespace flexnet
