// Which source rows each output row reads.
#pragma once

#include "common/array.h"
#include "common/require.h"

namespace flexnet {

// Either a table (`indices` is (M, K), `starts` absent) or ragged lists (`indices` is flat, and
// row m owns [starts[m], starts[m + 1])). An index of -1 is skipped. So is any other outside
// [0, sources) on a CPU, where Python has looked for those. On a GPU it stops the kernel.
struct Graph {
  const int32_t* indices;
  const int64_t* starts;
  int64_t width;
  uint32_t sources;

  Graph(In indices, In starts, int64_t sources)
      : indices(indices.as<int32_t>()),
        starts(starts.as<int64_t>()),
        width(indices.shape[1]),
        sources(uint32_t(sources)) {}

  FLEXNET_SHARED int64_t begin(int64_t row) const { return starts ? starts[row] : row * width; }
  FLEXNET_SHARED int64_t end(int64_t row) const { return begin(row + 1); }
  // Whether its row has named this edge's source before. Ragged lists are sorted.
  FLEXNET_SHARED bool repeats(int64_t row, int64_t edge) const {
    for (int64_t at = starts ? greater(starts[row], edge - 1) : row * width; at < edge; ++at) {
      if (indices[at] == indices[edge]) return true;
    }
    return false;
  }
  FLEXNET_SHARED bool has(int64_t index) const {
    FLEXNET_REQUIRE(uint32_t(index + 1) <= sources, "an index in `neighbors` is out of range");
    return uint32_t(index) < sources;
  }
};

}  // namespace flexnet
