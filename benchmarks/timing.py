"""Times flexnet and its peers in turn, so that a noisy machine slows them alike."""

import ctypes
import os
import platform
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

Work = Callable[[], Any]


@dataclass
class Case:
    """`target` is the least speed relative to the fastest peer. `agree` raises on a mismatch."""

    name: str
    target: float | None
    ours: Work
    peers: dict[str, Work]
    agree: Callable[[Any, Any], None] | None


@dataclass
class Result:
    name: str
    target: float | None
    seconds: float
    peer_seconds: dict[str, float]

    @property
    def peer(self) -> str:
        return min(self.peer_seconds, key=self.peer_seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peer_seconds[self.peer] / self.seconds


def seconds(work: Work) -> float:
    """The mean time of a burst of calls, after one that absorbs the change of thread pool."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    times: list[float] = []
    while not times or (sum(times) < 0.1 and len(times) < 50):
        wait()
        start = time.perf_counter()
        work()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.mean(times[1:] or times)


def measure(case: Case, rounds: int) -> Result:
    expected = case.ours()
    for work in case.peers.values():
        answer = work()
        if case.agree:
            case.agree(expected, answer)
    works = [case.ours, *case.peers.values()]
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    ours, *peers = (min(column) for column in zip(*times, strict=True))
    return Result(case.name, case.target, ours, dict(zip(case.peers, peers, strict=True)))


HEADER = "| Work | flexnet, ms | Fastest peer | Peer, ms | Speed |\n|---|--:|---|--:|--:|"


def row(result: Result) -> str:
    """The table's row. A case that has become slower than its floor is marked."""
    slow = result.target is not None and result.ratio < result.target
    return (
        f"| {result.name} | {result.seconds * 1e3:.2f} | {result.peer} | "
        f"{result.peer_seconds[result.peer] * 1e3:.2f} | {result.ratio:.2f}x"
        f"{f' (below {result.target:.2g}x)' if slow else ''} |"
    )


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.machine()
    return f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def data_folder() -> Path | None:
    folder = os.environ.get("FLEXNET_TEST_DATA")
    return Path(folder) if folder else None


def required_data() -> Path:
    if (folder := data_folder()) is None:
        raise SystemExit(
            "Set FLEXNET_TEST_DATA to the folder of real data: docs/reference/benchmarks.md."
        )
    return folder


def peak_memory(work: Work) -> int:
    """How many bytes above its present size this process grows during `work`. Linux only."""

    def size(key: str) -> int:
        return 1024 * int(Path("/proc/self/status").read_text().partition(key)[2].split()[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = size("VmRSS:")
    work()
    return size("VmHWM:") - before
