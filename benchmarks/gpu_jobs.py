"""Whole jobs on a GPU, beside its machine's CPU: `python -m benchmarks.gpu_jobs PART [DEVICE]`.

The parts are `seeds`, `ready` and `speed`. With the device `cpu`, they rehearse on small inputs.
The commands run from this checkout, so flexnet need not be installed.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import flexnet
from flexnet.data import read_cloud, read_image

from .jobs import FOREST, write_copies
from .timing import required_data

_SCORES = {"lidarhd": "miou", "lol": "psnr"}  # of each experiment, which names its data too
_SAME_LABELS, _MOST_LEVELS = 0.999, 1


def command(name: str, *settings: str, cores: int | None = None) -> None:
    """`cores` confines it to so many, as on a smaller machine."""
    program = [sys.executable, "-c", f"import flexnet.cli; flexnet.cli.{name}()", *settings]
    variables = dict(os.environ)
    if cores:
        chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        program, variables["OMP_NUM_THREADS"] = ["taskset", "-c", chosen, *program], str(cores)
    ended = subprocess.run(program, capture_output=True, text=True, env=variables)
    if ended.returncode:
        raise SystemExit(f"{name} {' '.join(settings)} failed:\n{ended.stdout}{ended.stderr}")


def _training(experiment: str, steps: int, run: Path) -> list[str]:
    data = [f"data.root={required_data() / experiment}", f"data.steps_per_epoch={steps}"]
    return [f"experiment={experiment}", *data, "trainer.max_epochs=2", f"output_dir={run}"]


def seeds(trainer: str, folder: Path) -> None:
    """With the same batches on both devices, the mean scores may differ by the seeds' spread."""
    count, steps = (3, 100) if trainer == "gpu" else (1, 2)
    os.environ["OMP_NUM_THREADS"] = "2"  # all runs of an experiment go at once

    def score(experiment: str, number: int, device: str) -> float:
        run, same = folder / f"{experiment}_{number}", [f"trainer={device}"]
        batches = "data.batch_size=4", "data.num_workers=0", f"seed={number % count}"
        command("train", *_training(experiment, steps, run), *same, *batches)
        root = f"data.root={required_data() / experiment}"
        command("evaluate", f"ckpt={run}", root, f"output_dir={run}_eval", *same)
        return json.loads(Path(f"{run}_eval/metrics.json").read_text())[_SCORES[experiment]]

    devices, disagreeing = ["cpu"] * count + [trainer] * count, []
    for experiment, name in _SCORES.items():
        with ThreadPoolExecutor(len(devices)) as pool:
            found = pool.map(score, [experiment] * len(devices), range(len(devices)), devices)
            on_cpu, on_device = np.reshape(list(found), (2, count))
        print(f"{experiment}, {name}: CPU {on_cpu.round(2)}, {trainer} {on_device.round(2)}")
        if not abs(on_cpu.mean() - on_device.mean()) <= max(np.ptp(on_cpu), 0.01):
            disagreeing.append(experiment)
    if disagreeing:
        raise SystemExit(f"The devices differ by more than the seeds do: {disagreeing}.")


def ready(trainer: str, _folder: Path) -> None:
    """The ready models give the CPU's answers."""
    points = read_cloud(required_data() / FOREST).xyz[: None if trainer == "gpu" else 20_000]
    pixels = read_image(min((required_data() / "lol/test/input").iterdir())).pixels
    labels, photos = [], []
    for device in ("cpu", trainer):
        labels.append(flexnet.load("airborne", device, precision="32")(points).codes)
        photos.append(flexnet.load("low_light", device, precision="32")(pixels).astype(int))
    same, levels = np.mean(labels[0] == labels[1]), np.abs(photos[0] - photos[1]).max()
    print(f"{same:.4%} of the labels are the CPU's. Pixels differ by at most {levels} levels.")
    if same < _SAME_LABELS or levels > _MOST_LEVELS:
        raise SystemExit("That is too far from the CPU.")


def _training_rate(trainer: str, steps: int, run: Path, cores: int | None) -> float:
    """Points per second in the second epoch, with the device's own default batch."""
    settings = f"trainer={trainer}", "trainer.log_every_n_steps=1", "logger=csv"
    command("train", *_training("lidarhd", steps, run), *settings, cores=cores)
    with (run / "history.csv").open() as file:
        rates = [row["train/points_per_second"] for row in csv.DictReader(file)]
    return float(list(filter(None, rates))[-1])


def _labelling_seconds(trainer: str, tiles: Path, output: Path, cores: int | None) -> float:
    start, paths = time.perf_counter(), (f"input={tiles}", f"output={output}")
    command("predict", "ckpt=airborne", *paths, f"trainer={trainer}", cores=cores)
    return time.perf_counter() - start


def speed(trainer: str, folder: Path) -> None:
    """Against two cores of the same machine."""
    count, steps = (20, 60) if trainer == "gpu" else (1, 2)
    sides = {"whole": (trainer, None), "two": ("cpu", 2)}
    fast, slow = (
        _training_rate(device, steps, folder / f"run_{name}", cores)
        for name, (device, cores) in sides.items()
    )
    print(f"Training lidarhd: {fast:,.0f} points/s against {slow:,.0f}: {fast / slow:.1f}x")
    write_copies(tiles := folder / "tiles", count, gap=0)
    fast, slow = (
        _labelling_seconds(device, tiles, folder / f"labels_{name}", cores)
        for name, (device, cores) in sides.items()
    )
    print(f"Labelling {count} tiles: {fast:.1f} s against {slow:.1f}: {slow / fast:.1f}x")


def main(part: str, device: str = "cuda") -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = {"seeds": seeds, "ready": ready, "speed": speed}[part]
        work("gpu" if device == "cuda" else "cpu", Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
