// One extension module: FLEXNET_MODULE names it, and FLEXNET_GPU marks the CUDA kernels.
#include "bilateral/bilateral.h"
#include "bilateral/yuv.h"
#include "common/binding.h"
#include "common/host.h"
#include "flex_conv/flex_conv.h"
#include "graphs/graphs.h"
#include "knn/knn.h"
#include "layers/layers.h"
#include "pooling/pooling.h"
#include "sampling/sampling.h"
#include "terrain/terrain.h"

#define FLEXNET_BIND(kernel) flexnet::bind(module, #kernel, &flexnet::kernel)
#define FLEXNET_DEFINE_MODULE(name) NB_MODULE(name, module)

namespace flexnet {
void bind_simulator(nanobind::module_&);  // in tests/simulator
}

FLEXNET_DEFINE_MODULE(FLEXNET_MODULE) {
#ifdef FLEXNET_SIMULATOR
  flexnet::bind_simulator(module);
#endif
  FLEXNET_BIND(knn_tree_search);
  FLEXNET_BIND(knn_brute_search);
  FLEXNET_BIND(ball_search);
  FLEXNET_BIND(flex_depthwise);
  FLEXNET_BIND(flex_mix);
  FLEXNET_BIND(max_pool);
  FLEXNET_BIND(max_pool_backward);
  FLEXNET_BIND(sum_pool);
  FLEXNET_BIND(local_geometry);
  FLEXNET_BIND(farthest_points);
  FLEXNET_BIND(tree_farthest_points);
  FLEXNET_BIND(count_edges);
  FLEXNET_BIND(write_edges);
  FLEXNET_BIND(point_normals);
  FLEXNET_BIND(cell_leaders);
  FLEXNET_BIND(lowest_points);
  FLEXNET_BIND(fit_planes);
  FLEXNET_BIND(terrain_heights);
  FLEXNET_BIND(slice_apply);
  FLEXNET_BIND(slice_apply_backward);
  FLEXNET_BIND(enhance_pixels);
#ifdef FLEXNET_GPU
  FLEXNET_BIND(hilbert_codes);
  FLEXNET_BIND(knn_fit_boxes);
  FLEXNET_BIND(knn_by_warps);
  FLEXNET_BIND(knn_backward_gather);
  FLEXNET_BIND(knn_backward_scatter);
  FLEXNET_BIND(flex_moments);
  FLEXNET_BIND(reverse_scratch_bytes);
  FLEXNET_BIND(reverse_by_sorting);
  FLEXNET_BIND(number_cells);
  FLEXNET_BIND(flex_mix_maximum_backward);
#else
  FLEXNET_BIND(knn_build);
  FLEXNET_BIND(knn_look_up);
  FLEXNET_BIND(knn_in_strips);
  FLEXNET_BIND(knn_backward);
  FLEXNET_BIND(flex_dense);
  FLEXNET_BIND(flex_mix_backward);
  FLEXNET_BIND(conv2d);
  FLEXNET_BIND(denoise_pixels);
  FLEXNET_BIND(linear);
  FLEXNET_BIND(linear_backward);
  FLEXNET_BIND(batch_norm);
  FLEXNET_BIND(batch_norm_backward);
  FLEXNET_BIND(orthogonalize);
  FLEXNET_BIND(fused_stage);
  FLEXNET_BIND(reverse_graph);
  FLEXNET_BIND(are_rows);
  FLEXNET_BIND(thumbnail);
  FLEXNET_BIND(planes_to_rgb);
  FLEXNET_BIND(rgb_to_planes);
  FLEXNET_BIND(voxel_clusters);
  FLEXNET_BIND(cell_blocks);
  FLEXNET_BIND(lowest_in_columns);
  FLEXNET_BIND(voxels_in_columns);
  module.def("supports", &flexnet::cpu_supports);
  module.def("prefer_huge_pages", &flexnet::prefer_huge_pages);
#endif
}
