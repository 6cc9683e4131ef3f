"""This version against another install: `python -m benchmarks.versions PYTHON SCANS PHOTOS`.

Each interpreter runs this file as a worker. They take turns, and the best turn of each counts.
"""

import argparse
import ctypes
import itertools
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flexnet

Turn = Callable[[], float]  # does the work once, and gives its seconds


def _timed(work: Callable[[], object]) -> Turn:
    def turn() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return turn


def labelling(checkpoint: str, source: Path, folder: Path) -> Turn:
    labeller = flexnet.load(checkpoint)
    return _timed(lambda: labeller.predict_file(source, folder / "out.laz"))


def training(checkpoint: str, root: Path, _folder: Path) -> Turn:
    """Whole steps under a Trainer, from one's end to the next one's, on the same crops."""
    import torch
    from pytorch_lightning import Trainer
    from pytorch_lightning.callbacks import LambdaCallback

    from flexnet.data import CloudData
    from flexnet.tasks import Segmentation

    for threshold in (-1, -3):  # as every version of flexnet-train does: keep freed memory
        ctypes.CDLL(None).mallopt(threshold, 1 << 30)
    stored = torch.load(checkpoint, weights_only=True)["data"]
    settings: Any = {k: v for k, v in stored.items() if k != "_target_"}
    data = CloudData(**settings | {"root": str(root)})
    data.prepare()
    task = Segmentation(
        model=flexnet.load(checkpoint).model, data=data, configs={}, optimizer="muon"
    )

    def turn() -> float:
        ends: list[float] = []
        clock = LambdaCallback(on_train_batch_end=lambda *_: ends.append(time.perf_counter()))
        quiet: Any = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
        Trainer(
            max_steps=13, limit_val_batches=0, enable_checkpointing=False, callbacks=clock, **quiet
        ).fit(task.train(), datamodule=data)
        return (ends[-1] - ends[2]) / 10

    return turn


def enhancing(checkpoint: str, source: Path, _folder: Path) -> Turn:
    import torch

    from flexnet.data import read_image

    model, pixels = flexnet.load(checkpoint).model, torch.from_numpy(read_image(source).data)
    out = pixels.clone()
    return _timed(lambda: model.enhance_integers(pixels, out))


def searching(_checkpoint: str, source: Path, _folder: Path) -> Turn:
    import numpy as np
    import torch

    from flexnet.data import read_cloud
    from flexnet.ops import KnnIndex

    xyz = np.concatenate([read_cloud(path).xyz for path in sorted(source.parent.glob(source.name))])
    points = torch.from_numpy(xyz - xyz.mean(0)).float()
    search = _timed(lambda: KnnIndex(points).query(points, 16))
    return lambda: min(search() for _ in range(1 + 500_000 // len(points)))


CASES = {
    "forest": (labelling, "knn/bcts_2.laz"),
    "town": (labelling, "airborne/val/ch_zurich.laz"),
    "step": (training, "lidarhd"),
    "photo": (enhancing, "photos/seeding_16mp.jpg"),
    "knn_scan": (searching, "knn/bcts_*.laz"),
    "knn_bunny": (searching, "knn/bunny.ply"),
}


def work(name: str, checkpoint: str) -> None:
    """Takes a turn for each line that it reads."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    prepare, source = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        data = Path(os.environ["FLEXNET_TEST_DATA"])
        turn = prepare(checkpoint, data / source, Path(folder))
        for _ in sys.stdin:
            print(turn(), flush=True)


def best_times(pythons: list[str], name: str, checkpoint: str, turns: int) -> list[float]:
    command = ["-P", __file__, "--worker", name, checkpoint]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers: list[Any] = [subprocess.Popen([python, *command], **pipes) for python in pythons]
    times: list[list[float]] = [[] for _ in workers]
    for _, (worker, own) in itertools.product(range(turns), zip(workers, times, strict=True)):
        print(file=worker.stdin, flush=True)
        own.append(float(worker.stdout.readline()))
        time.sleep(0.05)  # until its threads sleep
    for worker in workers:
        worker.communicate()
    return [min(own) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("python", "scan_checkpoint", "photo_checkpoint"):
        parser.add_argument(name)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--turns", type=int, default=6)
    given = parser.parse_args()
    print("| Work | This version, ms | The other, ms | Speed |\n|---|--:|--:|--:|")
    for name in given.only:
        checkpoint = given.photo_checkpoint if name == "photo" else given.scan_checkpoint
        ours, theirs = best_times([sys.executable, given.python], name, checkpoint, given.turns)
        print(f"| {name} | {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.2f}x |")


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main()
