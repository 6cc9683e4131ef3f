"""CUDA ops against their peers: `python -m benchmarks.gpu`. Needs torch, and CuPy for its tree.

With the argument `cpu`, it rehearses the same code on small inputs, with SciPy's tree.
"""

import importlib.util
import itertools
import sys
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from flexnet import ops
from flexnet.models import FlexConvNet
from flexnet.ops import reference

from . import op_cases
from .timing import HEADER, Case, Work, measure, row, seconds

_CHUNK_PAIRS = 2**30  # 4 GB of distances


def best(work: Work) -> float:
    return min(seconds(work) for _ in range(3))


def tree_search(points: Tensor, k: int) -> Tensor:
    """(N, k) squared distances, from a k-d tree on the points' own device."""
    if points.is_cuda:
        import cupy
        from cupyx.scipy.spatial import KDTree

        array = cupy.from_dlpack(points)
    else:
        from scipy.spatial import KDTree

        array = points.numpy()
    return torch.from_dlpack(KDTree(array).query(array, k)[0]).square().float()


def chunked_search(points: Tensor, k: int) -> Tensor:
    chunks = points.split(_CHUNK_PAIRS // len(points))
    return torch.cat([op_cases.cdist_topk(chunk, points, k) for chunk in chunks])


def large_search(device: str, count: int) -> None:
    """Each peer runs twice, since at this size one takes many seconds."""
    points = torch.rand(count, 3, device=device)
    ours = lambda: ops.KnnIndex(points).query(points, 30)[0]  # noqa: E731
    peers = {"chunked `cdist` + `topk`": chunked_search}
    if device == "cpu" or importlib.util.find_spec("cupy"):
        peers["`KDTree`"] = tree_search
    taken = best(ours)
    print(f"kNN of {count:,} points, K=30, with the build: {1e3 * taken:.1f} ms", flush=True)
    for name, search in peers.items():
        op_cases.close(ours(), search(points, 30), 0.01)  # cdist rounds small distances coarsely
        theirs = seconds(partial(search, points, 30))
        print(f"  {name}: {1e3 * theirs:.1f} ms, {theirs / taken:.1f} times as long", flush=True)


def convolutions(device: str, scale: int) -> Iterator[Case]:
    """Against the reference under `torch.compile`, on a `scale`-th of the points."""
    compiled = torch.compile(reference.flex_conv, backend="inductor" if scale == 1 else "eager")
    for clouds, size, k, channels in [(8, 4096, 8, [64, 64]), (1, 1_000_000, 16, [32])]:
        inputs = op_cases.flex_inputs(clouds, size // scale, k, device, *channels)
        name = f"{clouds}x{size // scale:,}, K={k}, channels {channels}"
        ours, peer = (op_cases.trained(each, inputs) for each in (ops.flex_conv, compiled))
        peers = {"compiled reference": peer}
        yield Case(f"`flex_conv` with backward, {name}", 3, ours, peers, op_cases.close)


@torch.no_grad()
def headlines(device: str, count: int) -> None:
    points = torch.rand(count, 3, device=device)
    grid, guide, pixels = op_cases.slice_inputs(1, 3 * count // 1000, 4000, device)
    guide, target = pixels.mean(3), torch.empty_like(pixels)
    copying = 2 * pixels.nbytes / best(lambda: target.copy_(pixels))
    taken = best(partial(ops.bilateral_slice_apply, grid, guide, pixels))
    share = (2 * pixels.nbytes + guide.nbytes) / taken / copying
    print(f"Slice-apply at {guide.numel() / 1e6:g} MP: {share:.0%} of the copy bandwidth")

    # Rough ground with 10 points a square metre, in voxels of 0.4 m.
    side, network = (count / 10) ** 0.5, FlexConvNet(3, 4, 0.4).to(device).eval().folded()
    ground = points * torch.tensor([side, side, 0.5], device=device)
    taken = best(lambda: network(ground, points))
    print(f"The network, with its pyramid: {count / taken / 1e6:.2f}M points/s\n", flush=True)


def main(device: str = "cuda") -> None:
    torch.manual_seed(0)
    is_gpu = device == "cuda"
    print(f"{torch.cuda.get_device_name() if is_gpu else 'CPU'}, torch {torch.__version__}\n")
    large_search(device, 1_000_000 if is_gpu else 5000)
    headlines(device, 1_000_000 if is_gpu else 10_000)
    print(HEADER)
    groups = [op_cases.padded_knn(device), convolutions(device, 1 if is_gpu else 100)]
    groups += [op_cases.flex(device), op_cases.slices(device)] if is_gpu else []
    for case in itertools.chain(*groups):
        case.target = 3 if case.agree else None  # the cases' own floors are those of a CPU
        print(row(measure(case, rounds=3 if is_gpu else 1)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
