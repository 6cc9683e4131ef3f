"""kNN against other libraries, on a CPU."""

from collections.abc import Iterator
from functools import partial

import faiss
import laspy
import napf
import numpy as np
import open3d
import plyfile
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree

from flexnet import ops

from .op_cases import cdist_topk, close
from .timing import Case, Work, data_folder


def _real_clouds() -> Iterator[tuple[str, np.ndarray, int]]:
    folder = data_folder()
    if folder is None:
        print("FLEXNET_TEST_DATA is not set: the rows on real clouds are left out.")
        return
    vertices = plyfile.PlyData.read(folder / "knn/bunny.ply")["vertex"]
    yield "the bunny", np.stack([vertices[axis] for axis in "xyz"], axis=1), 10
    scan = np.concatenate([laspy.read(path).xyz for path in sorted(folder.glob("knn/*.laz"))])
    yield "the scan", scan - scan.mean(0), 16


def _tree_peers(points: np.ndarray, k: int) -> dict[str, Work]:
    threads = torch.get_num_threads()

    def with_open3d() -> np.ndarray:
        tensor = open3d.core.Tensor.from_numpy(points)
        search = open3d.core.nns.NearestNeighborSearch(tensor)
        search.knn_index()
        return search.knn_search(tensor, k)[1].numpy()

    return {
        "pykdtree": lambda: KDTree(points).query(points, k, sqr_dists=True)[0],
        "napf": lambda: napf.KDT(points, nthread=threads).knn_search(points, k, threads)[0],
        "SciPy": lambda: cKDTree(points, balanced_tree=False).query(points, k, workers=threads)[0],
        "Open3D": with_open3d,
    }


def _same_distances(ours: torch.Tensor, theirs: np.ndarray) -> None:
    squared = theirs**2 if theirs.dtype == np.float64 else theirs  # SciPy's are plain, in float64
    np.testing.assert_allclose(ours.numpy(), squared, rtol=1e-4, atol=1e-12)


def _self_query(points: torch.Tensor, k: int) -> torch.Tensor:
    return ops.KnnIndex(points).query(points, k)[0]


def trees(_device: str) -> Iterator[Case]:
    for name, cloud, k in _real_clouds():
        points = np.ascontiguousarray(cloud, np.float32)
        yield Case(
            f"kNN build and self-query, {name} ({len(points):,} points), K={k}",
            4,
            partial(_self_query, torch.from_numpy(points), k),
            _tree_peers(points, k),
            _same_distances,
        )


def lookups(_device: str) -> Iterator[Case]:
    """Other points as queries, in an index that is already built."""
    threads, random = torch.get_num_threads(), np.random.default_rng(0)
    for name, cloud, _ in _real_clouds():
        points, others = (np.ascontiguousarray(cloud[first::2], np.float32) for first in (0, 1))
        ours = ops.KnnIndex(points)
        first, second, third = KDTree(points), napf.KDT(points, nthread=threads), cKDTree(points)
        few = (random.choice(others, count) for count in (10, 100, 1000))
        for queries, k in ((others, 1), *((each, 16) for each in few)):
            workers = threads if len(queries) > 100 else 1  # starting threads would cost them more
            peers: dict[str, Work] = {
                "pykdtree": partial(first.query, queries, k, sqr_dists=True),
                "napf": partial(second.knn_search, queries, k, workers),
                "SciPy": partial(third.query, queries, k, workers=workers),
            }
            yield Case(
                f"kNN, {len(queries):,} queries in half of {name}, K={k}",
                1,
                partial(ours.query, torch.from_numpy(queries), k),
                peers,
                lambda ours, theirs: _same_distances(ours[0].flatten(), theirs[0].ravel()),
            )


def high_dimensions(_device: str) -> Iterator[Case]:
    points = torch.randn(8, 2048, 64)
    faiss.omp_set_num_threads(torch.get_num_threads())
    peers: dict[str, Work] = {
        "`cdist` + `topk`": partial(cdist_topk, points, points, 20),
        "faiss flat": lambda: np.stack([faiss.knn(x, x, 20)[0] for x in points.numpy()]),
    }
    name = "`knn_points` in 64 dimensions, 8x2048, K=20"
    yield Case(name, 1, lambda: ops.knn_points(points, points, K=20).dists, peers, close)
