"""Whole jobs beside PDAL and a plain copy: `python -m benchmarks.jobs [MODEL]`.

Commands run as a user would run them, start-up included. The best of several turns counts.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import laspy
import numpy as np
from torch import nn

import flexnet

from .timing import machine, required_data

FOREST, TOWN = "knn/bcts_2.laz", "airborne/val/ch_zurich.laz"
TOWN_TILE = "airborne/val/au_fusa.laz"


def best(works: dict[str, Callable[[], object]], turns: int) -> dict[str, float]:
    times = dict.fromkeys(works, np.inf)
    for _ in range(turns):
        for name, work in works.items():
            start = time.perf_counter()
            work()
            times[name] = min(times[name], time.perf_counter() - start)
    return times


def report(title: str, times: dict[str, float]) -> None:
    first = next(iter(times.values()))
    parts = (f"{name} {taken:.2f} s ({taken / first:.2f}x)" for name, taken in times.items())
    print(f"{title}: {', '.join(parts)}", flush=True)


def run(*command: object, threads: int | None = None) -> None:
    variables = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=variables)


def predict(model: str, source: Path, target: Path, threads: int | None = None) -> None:
    program = Path(sys.executable).with_name("flexnet-predict")
    settings = f"ckpt={model}", f"input={source}", f"output={target}", "overwrite=true"
    shutil.rmtree(target, ignore_errors=True)
    run(program, *settings, threads=threads)


def smrf(source: Path, folder: Path) -> None:
    run("pdal", "translate", source, folder / f"smrf_{source.name}", "smrf")


def delaunay_terrain(source: Path, folder: Path) -> None:
    steps = "range delaunay faceraster -w writers.raster --filters.faceraster.resolution=1"
    ground = "--filters.range.limits=Classification[2:2]"
    run("pdal", "translate", source, folder / f"{source.stem}.tif", *steps.split(), ground)


def at_once(count: int, works: Sequence[Callable[[], None]]) -> None:
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda work: work(), works))


def write_copies(
    folder: Path, count: int, gap: float, source: str = FOREST, across: int = 5
) -> list[Path]:
    """Of a tile, in rows of so many `across`, `gap` metres apart."""
    folder.mkdir()
    scan = laspy.read(required_data() / source)
    x, y = np.array(scan.X), np.array(scan.Y)
    steps = np.ptp([x, y], axis=1) + (gap / scan.header.scales[:2]).astype(int)
    for copy in range(count):
        scan.X, scan.Y = x + copy % across * steps[0], y + copy // across * steps[1]
        scan.write(folder / f"{copy:02}.laz")
    return sorted(folder.iterdir())


def tiles(model: str, folder: Path) -> None:
    """In one process, as from Python."""
    labeller, out = flexnet.load(model), folder / "out.laz"
    for source in (required_data() / FOREST, required_data() / TOWN):
        works: dict[str, Callable[[], object]] = {
            "laspy's copy": partial(lambda path: laspy.read(path).write(out), source),
            "flexnet": partial(labeller.predict_file, source, out),
            "SMRF": partial(smrf, source, folder),
        }
        report(f"{source.name}, {laspy.open(source).header.point_count:,} points", best(works, 5))


def agreement(model: str, folder: Path) -> None:
    """With the layers as they train, through torch's own products and batch norm."""
    fused, plain = flexnet.load(model), flexnet.load(model)
    plain.model.folded = lambda: plain.model
    for layer in plain.model.modules():
        if isinstance(layer, nn.Linear):
            own = partial(nn.Linear.forward, layer)
            layer.forward = (lambda x, own=own: own(x).relu()) if layer.rectify else own  # type: ignore[method-assign, misc]
    for name in (FOREST, TOWN):
        labels = []
        for labeller in (fused, plain):
            labeller.predict_file(required_data() / name, folder / "out.las")
            labels.append(np.asarray(laspy.read(folder / "out.las").classification))
        print(f"{name}: {100 * np.mean(labels[0] == labels[1]):.4f}% of the labels are the same")


def survey(model: str, folder: Path) -> None:
    """Adjoining tiles see across their borders, which is more work. PDAL's do not."""
    for name, source, count, across in (("forest", FOREST, 12, 4), ("town", TOWN_TILE, 24, 6)):
        copies = write_copies(folder / name, count, 0, source, across)
        works: dict[str, Callable[[], object]] = {
            "SMRF, two at a time": partial(at_once, 2, [partial(smrf, p, folder) for p in copies]),
            "flexnet": partial(predict, model, folder / name, folder / "out"),
        }
        report(f"{count} adjoining {name} tiles", best(works, 3))


def like_for_like(model: str, folder: Path) -> None:
    """PDAL's filters for noise, ground, heights and roofs, which is nearer to what flexnet does."""
    copies = write_copies(folder / "tiles", 12, 0, across=4)
    filters = "outlier", "smrf", "hag_nn", "approximatecoplanar"
    pipelines = [partial(run, "pdal", "translate", p, folder / p.name, *filters) for p in copies]
    works: dict[str, Callable[[], object]] = {
        "PDAL, two at a time": partial(at_once, 2, pipelines),
        "flexnet": partial(predict, model, folder / "tiles", folder / "out"),
    }
    report("12 adjoining forest tiles", best(works, 1))


def products(_model: str, folder: Path) -> None:
    copies = write_copies(folder / "tiles", 8, 0, across=4)
    terrains = [partial(delaunay_terrain, path, folder) for path in copies]
    program = Path(sys.executable).with_name("flexnet-products")
    settings = f"input={folder}/tiles", f"output={folder}/out", "resolution=1", "overwrite=true"
    works: dict[str, Callable[[], object]] = {
        "PDAL's terrain, two at a time": partial(at_once, 2, terrains),
        "all products": partial(run, program, *settings),
    }
    report("8 adjoining forest tiles", best(works, 3))


def small_tiles(model: str, folder: Path) -> None:
    """Four adjoining copies of the forest tile, cut into squares of 50 m."""
    run("pdal", "merge", *write_copies(folder / "copies", 4, gap=0), whole := folder / "site.laz")
    scan = laspy.read(whole)
    squares = ((scan.xyz[:, :2] - scan.header.mins[:2]) // 50).astype(int) @ [100, 1]
    (folder / "tiles").mkdir()
    for square in np.unique(squares):
        scan[squares == square].write(folder / f"tiles/{square}.laz")
    works: dict[str, Callable[[], object]] = {
        "one file": partial(predict, model, whole, folder / "out.laz"),
        f"{len(np.unique(squares))} tiles": partial(
            predict, model, folder / "tiles", folder / "out"
        ),
    }
    report(f"{len(scan):,} points", best(works, 3))


def threads(model: str, folder: Path) -> None:
    write_copies(source := folder / "tiles", 8, gap=500)

    def two_jobs(threads: int | None) -> None:
        at_once(2, [partial(predict, model, source, folder / name, threads) for name in "ab"])

    works: dict[str, Callable[[], object]] = {
        f"{count} threads": partial(predict, model, source, folder / "a", count) for count in (2, 1)
    }
    report("8 tiles", best(works, 2))
    works = {"by default": partial(two_jobs, None), "with one thread each": partial(two_jobs, 1)}
    report("Two such jobs at once", best(works, 2))


def start(model: str, folder: Path) -> None:
    laspy.read(required_data() / FOREST)[:3000].write(folder / "tiny.laz")
    works: dict[str, Callable[[], object]] = {
        "import torch": partial(run, sys.executable, "-c", "import torch"),
        "flexnet-predict": partial(predict, model, folder / "tiny.laz", folder / "out.laz"),
    }
    report("3,000 points", best(works, 5))


def main() -> None:
    jobs = tiles, agreement, survey, like_for_like, products, small_tiles, threads, start
    checks = {check.__name__: check for check in jobs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="airborne")
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    arguments = parser.parse_args()
    print(machine())
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            checks[name](arguments.model, Path(folder))


if __name__ == "__main__":
    main()
