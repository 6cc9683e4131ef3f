// Exact neighbour search on packed clouds. `offsets` (B + 1, int64) separates the clouds.
//
// Results go to `distances` (M, K), `indices` (M, K) and `counts` (M), ascending by distance and
// then by index. With int32 indices they are rows of the points, padded with -1 and infinity.
// With int64 indices they count from the start of their cloud, padded with zeros, as in PyTorch3D.
// `limit` is the largest distance that counts: squared for norm 2. The norm kBall is norm 2 with
// every distance that counts taken as 0, so that the points within the limit come by index.
//
// A tree is four arrays: `coords` (D, N), the points in tree order with NaN for a non-finite one;
// `order` (N), their original rows; `boxes` (nodes, 2 D), each node's low and high corner; and
// `firsts` (nodes), the lowest original row in each node. knn/layout.h numbers the nodes.
#pragma once

#include "common/array.h"

namespace flexnet {

constexpr int kBall = 0;

// `query_order` (M) lists the queries so that neighbours in the list are near in space. On a CPU
// and for norm 2 it may be absent, and each query then searches alone.
void knn_tree_search(Context, In coords, In order, In boxes, In firsts, In offsets, In queries,
                     In query_order, In query_offsets, int norm, double limit, Out distances,
                     Out indices, Out counts);

// CPU only. The same for one cloud, norm 2 and no limit, with each query searching alone.
void knn_look_up(Context, In coords, In order, In boxes, In firsts, In queries, Out distances,
                 Out indices, Out counts);

// CPU only. The int32 `table` (N, K) of each point's own neighbours, for norm 2, without a tree.
// Returns false, having written nothing, unless the points are finite and spread over x and y.
bool knn_in_strips(Context, In points, In offsets, double limit, Out table);

// `points` holds NaN, never infinity, in a point that is to be left out.
void knn_brute_search(Context, In points, In offsets, In queries, In query_offsets, int norm,
                      double limit, Out distances, Out indices, Out counts);

// The first K points, in storage order, strictly within `limit`. Indices are int64, padded with -1.
void ball_search(Context, In points, In offsets, In queries, In query_offsets, double limit,
                 Out distances, Out indices, Out counts);

// CPU only. Median splits; `scratch` is (N), of the points' dtype.
void knn_build(Context, In points, In offsets, Out coords, Out order, Out boxes, Out firsts,
               Out scratch);

// CPU only. Adds to the two gradients, which start at zero. Either may be absent.
void knn_backward(Context, In points, In offsets, In queries, In query_offsets, In indices,
                  In counts, In grad, int norm, Out grad_points, Out grad_queries);

// CUDA only. 63-bit codes: a point's cloud, then its place along a Hilbert curve through the first
// three axes. `frame` (2, 3) is scratch.
void hilbert_codes(Context, In points, In offsets, Out frame, Out codes);

// CUDA only. For padded `queries` (B, M, D) and `points` (B, N, D), whose `lengths` may be absent.
// The results are (B, M, ...), in PyTorch3D's form.
void knn_by_warps(Context, In queries, In points, In query_lengths, In lengths, int norm,
                  Out distances, Out indices, Out counts);

// CUDA only. Completes a tree from its `order`.
void knn_fit_boxes(Context, In points, In offsets, In order, Out coords, Out boxes, Out firsts);

// CUDA only. The gradient of `own` (R, D). Row r has the edges [starts[r], starts[r + 1]), or K
// each without `starts`; edge e leads to row `indices[e]` of `other` and has the gradient grad[e].
void knn_backward_gather(Context, In own, In other, In indices, In starts, In grad, int norm,
                         Out grad_own);

// CUDA only. Both gradients of padded batches, with atomics. Either may be absent, and that of the
// points starts at zero. The `indices` (B, M, K), of either type, count from their cloud's start.
void knn_backward_scatter(Context, In queries, In points, In indices, In counts, In grad, int norm,
                          Out grad_queries, Out grad_points);

}  // namespace flexnet
