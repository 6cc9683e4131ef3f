// What is made of a search's `table` (M, K), in which -1 pads each row.
#pragma once

#include "common/array.h"

namespace flexnet {

// Row i belongs to the query `queries[i]`, or to query i without them. It gives an edge for each of
// its first `most` entries, leaving out the query itself unless there may be `loops`.
void count_edges(Context, In table, In queries, int64_t most, bool loops, Out counts);

// Writes row i's edges from `starts[i]` on, unless that is negative. All are int64.
void write_edges(Context, In table, In queries, In starts, int64_t most, bool loops,
                 Out edge_queries, Out edge_points);

// `normals` (M, 3): the direction in which the `points` (M, 3) in each row spread least. If it is
// to be `oriented`, more of them lie before the row's own point than behind it. 0 for an empty row.
void point_normals(Context, In points, In table, bool oriented, Out normals);

}  // namespace flexnet
