// The passes of flexnet-products that would hold Python's lock for long. Each takes one thread.
#pragma once

#include "common/array.h"

namespace flexnet {

// The Delaunay triangulation of the x and y of `points` (N, C), float64 and finite. It is quick if
// each point lies near the one before. Points under a billionth of the extent apart count as one.
//
// `corners` (2 N, 3), int32, gets counter-clockwise triangles, whose count is returned.
// `is_on_hull` (N), uint8, arrives zeroed.
int64_t triangulate(Context, In points, Out corners, Out is_on_hull);

// For each cell of `holders` (H, W), int32, whose centre a triangle holds: the last such triangle.
// Cell (0, 0) is the square from (left, bottom) to (left + 1, bottom + 1).
void cover_cells(Context, In points, In corners, int64_t left, int64_t bottom, Out holders);

}  // namespace flexnet
