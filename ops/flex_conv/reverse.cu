// Reverses a graph by a stable radix sort of its edges, on only the bits that a source row has.
#include <cub/device/device_radix_sort.cuh>

#include "common/graph.h"
#include "common/launch.cuh"
#include "flex_conv/flex_conv.h"

namespace flexnet {
namespace {

// A missing neighbour gets the key after the last source.
struct ListEdge {
  Graph graph;
  uint32_t* keys;
  int32_t* rows;

  __device__ void operator()(int64_t edge) const {
    const int32_t source = graph.indices[edge];
    keys[edge] = graph.has(source) ? source : graph.sources;
    rows[edge] = int32_t(edge / graph.width);
  }
};

struct FindStart {
  const uint32_t* keys;
  const int32_t* sorted_rows;
  int64_t edges, sources;
  int32_t* rows;
  int64_t* starts;

  __device__ void operator()(int64_t i) const {
    if (i < edges && rows != sorted_rows) rows[i] = sorted_rows[i];
    if (i > sources) return;
    int64_t low = 0;
    for (int64_t high = edges; low < high;) {
      const int64_t middle = (low + high) / 2;
      keys[middle] < i ? low = middle + 1 : high = middle;
    }
    starts[i] = low;
  }
};

struct EdgeSort {
  int64_t edges, sources;
  cub::DoubleBuffer<uint32_t> keys;
  cub::DoubleBuffer<int32_t> rows;

  EdgeSort(In table, int64_t sources) : edges(table.shape[0] * table.shape[1]), sources(sources) {}

  int64_t buffer_bytes() const { return ceil_div(4 * edges, 256) * 256; }

  // Without `scratch`, it only returns how many bytes of that it needs.
  size_t run(Context context, void* scratch, size_t bytes) {
    int bits = 1;
    while (sources >> bits) ++bits;
    check(cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, rows, edges, 0, bits,
                                          reinterpret_cast<cudaStream_t>(context.stream)));
    return bytes;
  }
};

}  // namespace

int64_t reverse_scratch_bytes(Context context, In table, int64_t sources) {
  EdgeSort sort(table, sources);
  return 3 * sort.buffer_bytes() + sort.run(context, nullptr, 0);
}

void reverse_by_sorting(Context context, In table, Out scratch, Out rows, Out starts) {
  EdgeSort sort(table, starts.shape[0] - 1);
  uint8_t* bytes = scratch.as<uint8_t>();
  const int64_t each = sort.buffer_bytes();
  sort.keys = {reinterpret_cast<uint32_t*>(bytes), reinterpret_cast<uint32_t*>(bytes + each)};
  sort.rows = {reinterpret_cast<int32_t*>(bytes + 2 * each), rows.as<int32_t>()};
  for_each(context, sort.edges,
           ListEdge{Graph(table, Array{}, sort.sources), sort.keys.Current(), sort.rows.Current()});
  sort.run(context, bytes + 3 * each, scratch.shape[0] - 3 * each);
  for_each(context, greater(sort.edges, sort.sources + 1),
           FindStart{sort.keys.Current(), sort.rows.Current(), sort.edges, sort.sources,
                     rows.as<int32_t>(), starts.as<int64_t>()});
}

}  // namespace flexnet
