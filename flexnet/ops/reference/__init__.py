"""Plain-torch twins of the native ops: the tests' yardstick, and the path on other devices.

They check no arguments, and work through large inputs in chunks.
"""

from .bilateral import bilateral_slice, bilateral_slice_apply, enhance_pixels
from .flex import flex_conv, flex_conv_transpose, local_geometry, max_pool, sum_pool
from .points import farthest_points, knn, normals, padded_search, voxel_clusters

__all__ = [
    "bilateral_slice",
    "bilateral_slice_apply",
    "enhance_pixels",
    "farthest_points",
    "flex_conv",
    "flex_conv_transpose",
    "knn",
    "local_geometry",
    "max_pool",
    "normals",
    "padded_search",
    "sum_pool",
    "voxel_clusters",
]
