"""Time and peak memory at one and ten times the size: `python -m benchmarks.scaling` (Linux)."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch

from flexnet import ops

from .op_cases import flex_inputs, slice_inputs, with_backward
from .timing import Work, machine, peak_memory, seconds


def search(shape: str, count: int) -> tuple[Work, int]:
    points = torch.rand(count, 3) * torch.tensor(
        {"plane": [1, 1, 0], "equal": [0] * 3}.get(shape, [1] * 3)
    )
    points[0] += 1e9 * (shape == "outlier")
    return lambda: ops.KnnIndex(points).query(points, 16), count * (16 * 8 + 4)


def convolve(channels: tuple[int, ...], count: int) -> tuple[Work, int]:
    inputs = flex_inputs(1, count, 16, "cpu", *channels)
    trained = [x for x in inputs if x.requires_grad]
    return with_backward(
        partial(ops.flex_conv, *inputs), trained, torch.ones_like(inputs[0])
    ), 2 * inputs[0].nbytes


def apply(count: int) -> tuple[Work, int]:
    inputs: list[Any] = [x.requires_grad_() for x in slice_inputs(1, count // 2000, 2000, "cpu")]
    return with_backward(
        partial(ops.bilateral_slice_apply, *inputs), inputs, torch.ones_like(inputs[2])
    ), count * 28


# Each gives the work, and the bytes of its results.
CASES: dict[str, tuple[Callable[[int], tuple[Work, int]], int]] = {
    **{
        f"kNN, K=16, {s}": (partial(search, s), 10**6)
        for s in ("uniform", "plane", "equal", "outlier")
    },
    "`flex_conv` with backward, 64 channels": (partial(convolve, (64, 64)), 10**5),
    "Depthwise with backward, 64 channels": (partial(convolve, (64,)), 10**5),
    "`bilateral_slice_apply` with backward": (apply, 10**6),
}


def measure(name: str, count: int) -> tuple[float, float]:
    """Seconds, and bytes per item beyond the inputs and results."""
    CASES[name][0](2000)[0]()
    work, results = CASES[name][0](count)
    extra = (peak_memory(work) - results) / count
    return min(seconds(work) for _ in range(2)), max(extra, 0)


def main() -> None:
    print(
        machine(),
        "| Work | Items | s | s at 10x | Growth | Extra bytes per item | At 10x |",
        sep="\n\n",
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    # A new process for each, so that memory freed by one is not reused by the next.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name, (_, count) in CASES.items():
            (small, few), (large, many) = pool.map(measure, [name] * 2, [count, 10 * count])
            times = f"{small:.3f} | {large:.3f} | {large / small:.1f}x"
            print(f"| {name} | {count:,} | {times} | {few:.0f} | {many:.0f} |", flush=True)


if __name__ == "__main__":
    main()
