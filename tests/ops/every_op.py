"""One function that calls every op, and its inputs."""

import torch

from flexnet import ops


def inputs(dtype=torch.float32):
    shapes = (130, 3), (130, 4), (3, 4, 5), (4, 5), (1, 2, 3, 4, 12), (1, 6, 7, 3)
    return [torch.rand(shape).to(dtype).requires_grad_() for shape in shapes]


def every_op(points, features, theta, bias, grid, pixels):
    distances, table, _ = ops.KnnIndex(points, method="tree").query(points, 5)
    batch, lengths = points.view(2, 65, 3), torch.tensor([65, 9])
    first = (features.T[None], points.T[None], ops.knn_bruteforce(points.T[None], 3), theta, bias)
    return [
        distances,
        ops.flex_conv(features, points, table, theta, bias),
        ops.flex_conv(features, points, ops.Neighborhood(table, 130), theta[..., 0], bias[:, 0]),
        ops.flex_conv_transpose(features, points, table, theta, bias),
        ops.max_pool(features, table),
        ops.sum_pool(features, table, mean=True),
        ops.flex_convolution(*first),
        ops.flex_convolution_transpose(*first),
        ops.flex_pooling(first[0], first[2])[0],
        *ops.knn_points(batch, batch, lengths, lengths, K=3, return_nn=True)[::2],
        *ops.ball_query(batch, batch, K=3, radius=0.3)[::2],
        ops.sample_farthest_points(batch, lengths, 4)[0],
        ops.voxel_clusters(points, 0.3)[0] * points[:, 0].float(),
        ops.bilateral_slice(grid, pixels[..., 0]),
        ops.bilateral_slice_apply(grid, pixels[..., 0], pixels),
        *ops.chamfer_distance(batch, batch.flip(0), lengths, None, batch, batch.flip(2)),
        ops.estimate_pointcloud_normals(batch, 8, lengths=lengths)[..., 0].abs(),
        ops.conv2d_hwcn(pixels[0, ..., None], theta.view(2, 2, 3, 5)),
    ]


def with_gradients(function, arguments):
    results = function(*arguments)
    return [*results, *torch.autograd.grad(sum(r.square().sum() for r in results), arguments)]
