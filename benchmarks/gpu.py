"""CUDA ops against their peers: `python -m benchmarks.gpu`. Needs torch alone."""

from collections.abc import Iterator
from functools import partial

import torch

from flexnet import ops

from . import op_cases
from .timing import HEADER, Case, measure, row, seconds


def searches(device: str) -> Iterator[Case]:
    points = torch.rand(1, 30_000, 3, device=device)
    peers = {"`cdist` + `topk`": partial(op_cases.cdist_topk, points, points, 16)}
    ours = lambda: ops.knn_points(points, points, K=16).dists  # noqa: E731
    yield Case("kNN, 30,000 points, K=16", None, ours, dict(peers), op_cases.close)


def main(device: str = "cuda") -> None:
    torch.manual_seed(0)
    print(HEADER)
    for group in (searches, op_cases.padded_knn, op_cases.flex, op_cases.slices):
        for case in group(device):
            case.target = 5 if "reference" in case.peers else None
            print(row(measure(case, rounds=3)), flush=True)

    points = torch.rand(1_000_000, 3, device=device)
    taken = min(seconds(lambda: ops.KnnIndex(points).query(points, 30)) for _ in range(3))
    print(f"\nkNN of 1M points, K=30, with the build: {1e3 * taken:.1f} ms")

    grid, guide, pixels = op_cases.slice_inputs(1, 3000, 4000, device)
    guide, target = pixels.mean(3), torch.empty_like(pixels)
    copying = 2 * pixels.nbytes / seconds(lambda: target.copy_(pixels))
    slicing = (2 * pixels.nbytes + guide.nbytes) / seconds(
        partial(ops.bilateral_slice_apply, grid, guide, pixels)
    )
    print(f"Slice-apply at 12 MP: {slicing / copying:.0%} of the copy bandwidth")


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    main()
