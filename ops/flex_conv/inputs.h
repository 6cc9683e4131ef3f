// What the CPU and CUDA kernels gather moments from.
#pragma once

#include "common/graph.h"

namespace flexnet {

template <class T>
struct MomentInputs {
  const T *features, *positions, *centers;
  Graph graph;
  int64_t channels, rows;
  int dims;

  MomentInputs(In features, In positions, In centers, In indices, In starts)
      : features(features.as<T>()),
        positions(positions.as<T>()),
        centers(centers.as<T>()),
        graph(indices, starts, features.shape[0]),
        channels(features.shape[1]),
        rows(centers.shape[0]),
        dims(int(positions.shape[1])) {}
};

}  // namespace flexnet
