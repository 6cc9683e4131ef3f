"""Differentiable native ops. They need torch alone; `reference` has a plain-torch twin of each."""

from . import cluster, reference
from .bilateral import bilateral_slice, bilateral_slice_apply
from .conv2d import conv2d_hwcn
from .drop_ins.chamfer import chamfer_distance
from .drop_ins.cupy_knn import LBVHIndex
from .drop_ins.flex_convolution import (
    flex_convolution,
    flex_convolution_transpose,
    flex_pooling,
    knn_bruteforce,
)
from .drop_ins.normals import estimate_pointcloud_local_coord_frames, estimate_pointcloud_normals
from .drop_ins.pytorch3d import ball_query, knn_gather, knn_points, sample_farthest_points
from .drop_ins.standing_in import stand_in
from .flex import flex_conv, flex_conv_transpose
from .knn import KnnIndex
from .neighborhood import Neighborhood
from .pooling import max_pool, max_pool_with_indices, sum_pool
from .sampling import idiss_sample, voxel_clusters, voxel_sample

__all__ = [
    "KnnIndex",
    "LBVHIndex",
    "Neighborhood",
    "ball_query",
    "bilateral_slice",
    "bilateral_slice_apply",
    "chamfer_distance",
    "cluster",
    "conv2d_hwcn",
    "estimate_pointcloud_local_coord_frames",
    "estimate_pointcloud_normals",
    "flex_conv",
    "flex_conv_transpose",
    "flex_convolution",
    "flex_convolution_transpose",
    "flex_pooling",
    "idiss_sample",
    "knn_bruteforce",
    "knn_gather",
    "knn_points",
    "max_pool",
    "max_pool_with_indices",
    "reference",
    "sample_farthest_points",
    "stand_in",
    "sum_pool",
    "voxel_clusters",
    "voxel_sample",
]
