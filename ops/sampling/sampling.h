// Choosing fewer points.
#pragma once

#include "common/array.h"

namespace flexnet {

// Farthest-point sampling of `points` (B, P, D), where NaN marks a point to leave out. Cloud b
// starts at `starts[b]`, or at its first usable point if that one is not, and takes `wanted[b]`
// points. `indices` (B, K) arrives filled with -1. `nearest` (B, P) is scratch.
void farthest_points(Context, In points, In wanted, In starts, Out nearest, Out indices);

// The same for packed clouds, from their tree (knn/knn.h), which spares the points that a pick
// cannot change. `starts` are rows, and cloud b writes rows to `chosen` from `firsts[b]` on.
// `nearest` (N), and `peaks` and `peak_places` (nodes), are scratch.
void tree_farthest_points(Context, In coords, In order, In boxes, In offsets, In wanted, In starts,
                          In firsts, Out nearest, Out peaks, Out peak_places, Out chosen);

// Cells are floor(points / size), within each packed cloud. Rows after the last cloud, and points
// that are not finite, are in no cell.
//
// `leaders` (N, 1) gets the first row of each point's cell, or -1. As (N, 9), it gets those of the
// 3 x 3 cells around it. `slots` arrives filled with -1: see sampling/cells.h.
void cell_leaders(Context, In points, In offsets, double size, Out slots, Out leaders);

// CPU only. `cell_leaders` for `leaders` (N, 9), with a quicker way where most cells are occupied.
void cell_blocks(Context, In points, In offsets, double size, Out leaders);

// CPU only. Numbers the occupied cells in order of first appearance, and returns their count.
// `clusters` (N) gets each point's cell, or -1, and `cell_offsets` (B + 1) separates the clouds'.
int64_t voxel_clusters(Context, In points, In offsets, double size, Out clusters, Out cell_offsets);

// CPU only. The next two go through a raster of the columns under `points` (N, 3). They return the
// count of their cells, or -1 if a point is not finite or the raster would be mostly empty.
// `clusters` and `cell_offsets` are as above, and the last array, (N, 3), gets a row for each cell.
//
// The cells are the columns, and each gets the mean of its lowest points.
int64_t lowest_in_columns(Context, In points, In offsets, double size, Out clusters,
                          Out cell_offsets, Out lowest);

// The cells are voxels. With a `drop` of 0 or more, a column's begin that far under its lowest
// point.
int64_t voxels_in_columns(Context, In points, In offsets, double size, double drop, Out clusters,
                          Out cell_offsets, Out centroids);

// CUDA only. `voxel_clusters` from `leaders` (N, 1) and `ranks` (N), the running count of the
// leaders.
void number_cells(Context, In leaders, In ranks, In offsets, Out clusters, Out cell_offsets);

}  // namespace flexnet
