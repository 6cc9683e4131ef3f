// Planes under a scan, and the heights of points above them. flexnet/ops/reference/terrain.py has
// the formulas. Points are float32 or float64; what is relative to a point is float32.
#pragma once

#include "common/array.h"

namespace flexnet {

// `out` (M, 3): the lowest of the `points` (N, 3) in each row of a graph, or the mean of a tie.
void lowest_points(Context, In points, In indices, In starts, Out out);

// `planes` (M, 3) through the `points` in `table` (M, K), seen from `centers` (M, 3): the height
// there and two slopes. They hug the points from below, or else weigh them by nearness.
void fit_planes(Context, In points, In table, In centers, double size, bool from_below, Out planes);

// `out` (N, 4 S) for `points` (N, 3) in the `cells` (N, 1) with these `lowest` points (M, 3).
// `surfaces` (M, 6 S) has, for each of S scales in turn, the values of a plane, the block's lowest
// point, the opening and the slope.
void terrain_heights(Context, In points, In cells, In lowest, In surfaces, double voxel, Out out);

}  // namespace flexnet
