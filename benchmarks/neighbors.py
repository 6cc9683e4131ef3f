"""Graphs, sampling, normals and chamfer beside their peers: `python -m benchmarks.neighbors`.

It needs torch_cluster, which pip has to compile, PyTorch Geometric and Open3D.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import open3d
import torch
import torch_cluster
import torch_geometric
from torch import Tensor

from flexnet import ops
from flexnet.data import read_cloud
from flexnet.ops import cluster

from . import pyg_nets
from .timing import HEADER, Case, Work, machine, measure, required_data, row


def _same_lengths(points: Tensor, ours: Tensor, theirs: Tensor) -> None:
    """Ties may fall otherwise."""
    sums = [(points[e[0]] - points[e[1]]).norm(dim=1).double().sum() for e in (ours, theirs)]
    torch.testing.assert_close(*sums, rtol=1e-4, atol=0)


def _same_count(ours: Tensor, theirs: Tensor) -> None:
    """Where a ball has too many points, torch_cluster may keep one more than it should."""
    assert 0 <= theirs.shape[1] - ours.shape[1] <= 0.02 * ours.shape[1]


def _open3d_normals(points: Tensor, k: int) -> Tensor:
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.double().numpy()))
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(k))
    return torch.tensor(np.asarray(cloud.normals))


def _parallel(ours: Tensor, theirs: Tensor) -> None:
    assert ((ours[0] * theirs).sum(1).abs() > 0.999).float().mean() > 0.99


def cases(name: str, points: Tensor) -> Iterator[Case]:
    def against_peer(
        title: str, function: str, floor: float, agree: Any, *arguments: Any, **options: Any
    ) -> Case:
        ours, theirs = (
            partial(getattr(module, function), *arguments, **options)
            for module in (cluster, torch_cluster)
        )
        return Case(f"`{function}`, {title}", floor, ours, {"torch_cluster": theirs}, agree)

    lengths = partial(_same_lengths, points)
    yield against_peer(f"{name}, k=16", "knn_graph", 4, lengths, points, 16)
    reach = float(ops.KnnIndex(points).query(points[::50], 17)[0][:, -1].median().sqrt())
    yield against_peer(f"{name}, about 16 each", "radius_graph", 4, _same_count, points, reach)
    part = points[:50_000]  # torch_cluster takes quadratic time
    same = lambda ours, theirs: torch.testing.assert_close(ours[:100], theirs[:100])  # noqa: E731
    title = f"a tenth of {len(part):,} points of {name}"
    yield against_peer(title, "fps", 10, same, part, None, 0.1, random_start=False)
    peers: dict[str, Work] = {"Open3D": partial(_open3d_normals, points, 30)}
    normals = partial(ops.estimate_pointcloud_normals, points[None], 30)
    yield Case(f"Normals, {name}, 30 neighbours", 2, normals, peers, _parallel)
    x, y = points[None, ::2].contiguous(), points[None, 1::2].contiguous()
    peers = {"its two searches": lambda: (ops.knn_points(x, y), ops.knn_points(y, x))}
    chamfer = partial(ops.chamfer_distance, x, y)
    yield Case(f"`chamfer_distance`, halves of {name}", 1 / 1.3, chamfer, peers, None)


def training_cases() -> Iterator[Case]:
    """Ours is PyTorch Geometric's own search functions, on `stand_in`."""
    ops.stand_in()
    data = pyg_nets.shapes(8, 1024)
    for name, kind in {"PointNet++": pyg_nets.PointNet2, "DGCNN": pyg_nets.Dgcnn}.items():
        nets = [kind(searches, 2) for searches in (torch_geometric.nn, torch_cluster)]
        ours, theirs = (
            partial(pyg_nets.train_step, net, torch.optim.Adam(net.parameters()), *data)
            for net in nets
        )
        yield Case(f"A training step of {name}, 8x1024", 1, ours, {"torch_cluster": theirs}, None)


def main() -> None:
    print(machine(), HEADER, sep="\n")
    for case in training_cases():
        print(row(measure(case, rounds=5)), flush=True)
    for name, pattern in {"the bunny": "knn/bunny.ply", "the scan": "knn/*.laz"}.items():
        xyz = np.concatenate([read_cloud(p).xyz for p in sorted(required_data().glob(pattern))])
        for case in cases(name, torch.from_numpy(xyz - xyz.mean(0)).float()):
            print(row(measure(case, rounds=2)), flush=True)


if __name__ == "__main__":
    main()
