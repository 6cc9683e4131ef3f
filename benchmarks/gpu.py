"""CUDA ops against their peers: `python -m benchmarks.gpu`. Needs torch alone.

With the argument `cpu`, it rehearses the same code on small inputs.
"""

import itertools
import sys
from collections.abc import Iterator
from functools import partial

import torch

from flexnet import ops
from flexnet.models import FlexConvNet

from . import op_cases
from .timing import HEADER, Case, Work, measure, row, seconds


def best(work: Work) -> float:
    return min(seconds(work) for _ in range(3))


def searches(device: str, count: int) -> Iterator[Case]:
    points = torch.rand(1, count, 3, device=device)
    peers = {"`cdist` + `topk`": partial(op_cases.cdist_topk, points, points, 16)}
    ours = lambda: ops.knn_points(points, points, K=16).dists  # noqa: E731
    yield Case(f"kNN, {count:,} points, K=16", None, ours, dict(peers), op_cases.close)


@torch.no_grad()
def headlines(device: str, count: int) -> None:
    points = torch.rand(count, 3, device=device)
    taken = best(lambda: ops.KnnIndex(points).query(points, 30))
    print(f"kNN of {count:,} points, K=30, with the build: {1e3 * taken:.1f} ms", flush=True)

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
    headlines(device, 1_000_000 if is_gpu else 10_000)
    print(HEADER)
    groups = [searches(device, 30_000 if is_gpu else 1000), op_cases.padded_knn(device)]
    groups += [op_cases.flex(device), op_cases.slices(device)] if is_gpu else []
    for case in itertools.chain(*groups):
        case.target = 5 if "reference" in case.peers else None
        print(row(measure(case, rounds=3 if is_gpu else 1)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
