#include "common/launch.cuh"
#include "sampling/cells.h"
#include "sampling/sampling.h"

namespace flexnet {
namespace {

struct NumberCell {
  const int32_t* leaders;
  const int64_t *ranks, *offsets;
  int64_t rows, clouds;
  int32_t* clusters;
  int64_t* cell_offsets;

  __device__ void operator()(int64_t i) const {
    if (i < rows) clusters[i] = leaders[i] < 0 ? -1 : int32_t(ranks[leaders[i]] - 1);
    if (i <= clouds) cell_offsets[i] = offsets[i] ? ranks[offsets[i] - 1] : 0;
  }
};

}  // namespace

void number_cells(Context context, In leaders, In ranks, In offsets, Out clusters,
                  Out cell_offsets) {
  const int64_t rows = leaders.shape[0], clouds = offsets.shape[0] - 1;
  for_each(context, greater(rows, clouds + 1),
           NumberCell{leaders.as<int32_t>(), ranks.as<int64_t>(), offsets.as<int64_t>(), rows,
                      clouds, clusters.as<int32_t>(), cell_offsets.as<int64_t>()});
}

}  // namespace flexnet
