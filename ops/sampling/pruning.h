// One cloud's state in farthest-point sampling with a tree, shared by the CPU and CUDA kernels.
#pragma once

#include <cmath>

#include "knn/layout.h"

namespace flexnet {

// A "place" counts a cloud's points in tree order. A node's peak is its farthest point.
template <class T>
struct Pruning {
  const T *coords, *boxes;
  const int32_t* order;
  T *nearest, *peaks;  // squared distances to the picks; -1 if picked, or unusable
  int32_t* peak_places;
  int64_t stride, count;  // of `coords`; of the cloud's points
  int dims;

  Pruning(In coords, In order, In boxes, Out nearest, Out peaks, Out peak_places)
      : coords(coords.as<T>()),
        boxes(boxes.as<T>()),
        order(order.as<int32_t>()),
        nearest(nearest.as<T>()),
        peaks(peaks.as<T>()),
        peak_places(peak_places.as<int32_t>()),
        stride(coords.shape[1]),
        count(0),
        dims(int(coords.shape[0])) {}

  FLEXNET_SHARED Pruning of_cloud(const Runs& leaves, int64_t cloud) const {
    const int64_t row = leaves.offsets[cloud], node = 2 * leaves.first(cloud);
    Pruning own = *this;
    own.coords += row, own.order += row, own.nearest += row;
    own.boxes += node * 2 * dims, own.peaks += node, own.peak_places += node;
    own.count = leaves.offsets[cloud + 1] - row;
    return own;
  }

  // Rounding keeps the order of distances, so this never exceeds that of a point in the box.
  FLEXNET_SHARED bool is_out_of_reach(int64_t node, int64_t pick) const {
    const T* box = boxes + node * 2 * dims;
    T sum = 0;
    for (int d = 0; d < dims; ++d) {
      const T value = coords[d * stride + pick];
      sum += axis_cost<2>(value - lesser(box[dims + d], greater(box[d], value)));
    }
    return sum >= peaks[node];
  }

  FLEXNET_SHARED bool beats(T distance, int32_t place, T other, int32_t other_place) const {
    return distance > other || (distance == other && order[place] < order[other_place]);
  }

  // Takes `pick` into account in a leaf of `kSize` places. Without one, it sets the leaf up.
  template <int kSize>
  FLEXNET_SHARED void update_leaf(int64_t leaf, int64_t pick) const {
    const int32_t begin = int32_t(leaf * kSize), end = int32_t(lesser(count, (leaf + 1) * kSize));
    T peak = -1;
    int32_t peak_place = begin;
    for (int32_t place = begin; place < end; ++place) {
      T distance = 0;
      for (int d = 0; pick >= 0 && d < dims; ++d) {
        distance += axis_cost<2>(coords[d * stride + place] - coords[d * stride + pick]);
      }
      distance = pick < 0        ? (coords[place] == coords[place] ? T(INFINITY) : T(-1))
                 : place == pick ? T(-1)
                                 : lesser(distance, nearest[place]);
      nearest[place] = distance;
      if (beats(distance, place, peak, peak_place)) peak = distance, peak_place = place;
    }
    peaks[2 * leaf] = peak, peak_places[2 * leaf] = peak_place;
  }
};

}  // namespace flexnet
