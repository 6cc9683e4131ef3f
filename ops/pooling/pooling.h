// Reductions over a graph (common/graph.h) from N source rows to M output rows.
#pragma once

#include "common/array.h"

namespace flexnet {

// `out` (M, C) and, unless absent, `argmax` (M, C), the source rows. The first maximum wins, and
// NaN beats any number. A row without neighbours gets 0 and -1.
void max_pool(Context, In features, In indices, In starts, Out out, Out argmax);

// Takes the reversed graph, so that each source row gathers its own gradient.
void max_pool_backward(Context, In grad, In argmax, In indices, In starts, Out grad_features);

// The sum, or the mean, of each row's neighbours.
void sum_pool(Context, In features, In indices, In starts, bool mean, Out out);

// `out` (N, 16): the shape of each 3-D point's neighbourhood. pooling/geometry.h lists the values.
void local_geometry(Context, In positions, In indices, Out out);

}  // namespace flexnet
