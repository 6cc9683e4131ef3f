// Choosing fewer points.
#pragma once

#include "common/array.h"

namespace flexnet {

// Farthest-point sampling of `points` (B, P, D), where NaN marks a point to leave out. Cloud b
// starts at `starts[b]`, or at its first usable point if that one is not, and takes `wanted[b]`
// points. `indices` (B, K) arrives filled with -1. `nearest` (B, P) is scratch.
void farthest_points(Context, In points, In wanted, In starts, Out nearest, Out indices);

// CPU only. Numbers the occupied cells floor(points / size) of each packed cloud in order of first
// appearance. `clusters` (N) gets each point's cell, or -1 for a non-finite point, and
// `cell_offsets` (B + 1) separates the clouds' cells.
void voxel_clusters(Context, In points, In offsets, double size, Out clusters, Out cell_offsets);

}  // namespace flexnet
