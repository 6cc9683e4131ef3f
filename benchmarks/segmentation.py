"""Whole-scan checks of a lidarhd model: `python -m benchmarks.segmentation CHECKPOINT`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import laspy
import numpy as np
from pytorch_lightning import Trainer

import flexnet
from flexnet._process import reuse_freed_memory
from flexnet.data.clouds.crops import pack
from flexnet.store.checkpoint import Checkpoint, load_checkpoint
from flexnet.store.instantiate import build
from flexnet.tasks import Segmentation

from .timing import machine, required_data


def write_scan(path: Path, copies: int = 1) -> int:
    """The two forest tiles as one file, repeated in a block of `copies`. Returns its points."""
    parts = [laspy.read(tile) for tile in sorted(required_data().glob("knn/*.laz"))]
    steps = [np.ptp(np.concatenate([part[axis] for part in parts])) for axis in "XY"]
    across = round((copies * steps[1] / steps[0]) ** 0.5) or 1
    with laspy.open(path, "w", header=parts[0].header) as writer:
        for copy in range(copies):
            for part in parts:
                points = part.points.copy()
                points.X += copy % across * steps[0]
                points.Y += copy // across * steps[1]
                writer.write_points(points)
    return copies * sum(len(part.points) for part in parts)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def randla_net(source: Path, target: Path, voxel: float) -> Callable[[], None]:
    """Open3D-ML's pipeline at its defaults. Untrained, which changes nothing about its speed."""
    import open3d.ml.torch as ml3d

    model = ml3d.models.RandLANet(num_classes=4, grid_size=voxel, ignored_label_inds=[], augment={})
    pipeline = ml3d.pipelines.SemanticSegmentation(
        model, device="cpu", main_log_dir=str(target.parent)
    )

    def work() -> None:
        scan = laspy.read(source)
        points = (scan.xyz - scan.xyz.mean(0)).astype(np.float32)
        cloud = {"point": points, "feat": None, "label": np.zeros(len(points), np.int32)}
        scan.classification = pipeline.run_inference(cloud)["predict_labels"]
        scan.write(target)

    return work


def speed(checkpoint: Checkpoint, folder: Path) -> None:
    scan, out = folder / "scan.laz", folder / "out.laz"
    points, labeller = write_scan(scan), flexnet.load(checkpoint)
    peer = randla_net(scan, out, labeller.spec.voxel_size)
    times = [timed(lambda: labeller.predict_file(scan, out)) for _ in range(3)]
    theirs = timed(peer)
    times += [timed(lambda: labeller.predict_file(scan, out)) for _ in range(3)]
    ours = min(times)
    print(f"LAZ to LAZ: flexnet {points / ours:,.0f} points/s (first run {points / times[0]:,.0f})")
    print(f"RandLA-Net {points / theirs:,.0f} points/s; flexnet is {theirs / ours:.1f}x as fast")


def scale(checkpoint: Checkpoint, folder: Path) -> None:
    for copies in (4, 37):
        points = write_scan(scan := folder / f"{copies}.laz", copies)
        arguments = [
            f"ckpt={checkpoint.path}",
            f"input={scan}",
            f"output={folder}/{copies}_out.laz",
        ]
        command = [sys.executable, "-c", "from flexnet.cli import predict; predict()", *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            seconds = float(process.stdout.read().partition(", in ")[2].split()[0])
            peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
        print(f"{points:,} points: {points / seconds:,.0f} points/s, peak {peak / 1e9:.2f} GB")


def tiling(checkpoint: Checkpoint, folder: Path) -> None:
    write_scan(scan := folder / "scan.laz")
    labels = []
    for tile_points in (2_000_000, 150_000):
        labeller = flexnet.load(checkpoint, tile_points=tile_points)
        labeller.predict_file(scan, folder / "out.laz")
        labels.append(np.asarray(laspy.read(folder / "out.laz").classification))
        print(f"Blocks of {tile_points:,}: {np.mean(labels[-1] == labels[0]):.2%} as in one")


def step(checkpoint: Checkpoint, _folder: Path) -> None:
    data = build("data", checkpoint.data | {"root": str(required_data() / "lidarhd")})
    data.prepare()
    model = checkpoint.build_model()
    task = Segmentation(model=model.train(), data=data, configs={}, optimizer="muon")
    task.trainer = Trainer(logger=False, enable_checkpointing=False)
    optimizer = task.configure_optimizers()
    size = data.settings.batch_size
    loading = pyramids = network = 0.0
    for first in range(0, 60 * size, size):
        start = time.perf_counter()
        batch = pack([data.samples[first + at] for at in range(size)])
        loading += time.perf_counter() - start
        pyramids += timed(lambda: model.pyramid(batch["points"], batch["offsets"]))  # type: ignore[operator]  # noqa: B023
        network += timed(lambda: task.loss(batch).backward())  # noqa: B023
        network += timed(optimizer.step)
        optimizer.zero_grad()
    shares = [100 * part / (loading + network) for part in (loading, pyramids)]
    print(f"Of a training step: loading {shares[0]:.1f}%, pyramids {shares[1]:.1f}%")


def main() -> None:
    checks = {check.__name__: check for check in (speed, scale, tiling, step)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    arguments = parser.parse_args()
    reuse_freed_memory()  # as the commands do; the peer gains from it too
    print(machine())
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            checks[name](load_checkpoint(arguments.checkpoint), Path(folder))


if __name__ == "__main__":
    main()
