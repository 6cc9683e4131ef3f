// Flex-convolution over a graph (common/graph.h) from N source rows to M output rows.
//
// The moments of output row m are P = Dp + 1 vectors of C channels:
//   moments[m, d] = sum over its neighbours j of (positions[j, d] - centers[m, d]) * features[j]
//   moments[m, Dp] = sum over its neighbours j of features[j]
// The feature gradient and the transposed convolution are these kernels on the reversed graph.
//
// `out` may be absent. Where `partner` has a row for each output row, the kernels also sum
// partner x moments, which is the weight gradient, into the zeroed `partials`. Its first axis
// divides the rows into parts that the caller adds up, so that no sum depends on scheduling.
#pragma once

#include "common/array.h"

namespace flexnet {

// out[m, c] = sum over p of weights[p, c] * moments[m, p, c]. `partials` is (parts, P, C).
void flex_depthwise(Context, In features, In positions, In centers, In indices, In starts,
                    In weights, Out out, In partner, Out partials);

// CPU only. out = moments (M, P C) times weights (P C, O). `partials` is (parts, Cpartner, P C).
void flex_dense(Context, In features, In positions, In centers, In indices, In starts, In weights,
                Out out, In partner, Out partials);

// CUDA only. The moments (rows, P C) of the output rows from `first_row` on.
void flex_moments(Context, In features, In positions, In centers, In indices, In starts,
                  int64_t first_row, Out moments);

// CPU only. For each source row, the rows of `table` (M, K) that name it, ascending:
// `rows` (M K) and `starts` (N + 1).
void reverse_graph(Context, In table, Out rows, Out starts);

// CUDA only. The same, with so many bytes of `scratch`.
int64_t reverse_scratch_bytes(Context, In table, int64_t sources);
void reverse_by_sorting(Context, In table, Out scratch, Out rows, Out starts);

// CPU only. Whether each of the int32 `indices` is a row of the `sources`, or -1.
bool are_rows(Context, In indices, int64_t sources);

}  // namespace flexnet
