"""Each command and Python call for scans, on inputs that are nothing like the forest tile:
`python -m benchmarks.interfaces`. It prints seconds, for a small and a large input of each kind.
"""

import argparse
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import laspy
import numpy as np

import flexnet
from flexnet.data import read_cloud, write_cloud
from flexnet.data.clouds.streets import street_scene
from flexnet.survey import make_products

from .jobs import best, run
from .surveys import command, piece, rows_of, write_moved
from .timing import machine, required_data

Works = dict[str, Callable[[], object]]


def _copies(name: str, folder: Path) -> Iterator[int]:
    scan = laspy.read(required_data() / name)
    for copies in (1, 4):
        shifts = rows_of(copies, 1) * np.ptp(scan.xyz[:, :2], axis=0)
        yield write_moved(folder / "a.laz", scan, shifts)


def _streets(folder: Path) -> Iterator[int]:
    for density in (20, 800):
        write_cloud(folder / "street.ply", street := street_scene(0, density))
        yield len(street.xyz)


def _tiny_scans(folder: Path) -> Iterator[int]:
    scan = piece(10)
    for count in (10, 300):
        shifts = enumerate(rows_of(count, 2000))
        yield sum(write_moved(folder / f"{n:03}.laz", scan, shift[None]) for n, shift in shifts)


# Each writes its small input to a folder, and then its large one. It yields their points.
KINDS: dict[str, Callable[[Path], Iterator[int]]] = {
    "sparse": partial(_copies, "airborne/train/fr_0299_6802_sparse.laz"),
    "drone": partial(_copies, "airborne/hard/ar_jujuy_drone.laz"),
    "street": _streets,
    "tiny": _tiny_scans,
}


def _commands(scans: Path, out: Path) -> Works:
    """In this order, since the later ones read what the first has labelled."""
    labelled, first = out / "labelled", min(scans.iterdir()).name
    settings = {
        "predict": ["ckpt=airborne", f"input={scans}", f"output={labelled}"],
        "products": [f"input={labelled}", f"output={out}/delivery"],
        "eval": ["ckpt=airborne", f"data.root={labelled}", f"output_dir={out}/scores"],
        "view": [f"input={labelled / first}", f"output={out}/view.png"],
    }
    cache = {"eval": [f"+data.cache_dir={out}/cache"]}
    return {
        name: partial(run, *command(name, *own, *cache.get(name, ())))
        for name, own in settings.items()
    }


def _calls(scans: Path, out: Path) -> Works:
    model, paths = flexnet.load("airborne"), sorted(scans.iterdir())
    clouds = list(map(read_cloud, paths))
    return {
        "read_cloud": lambda: list(map(read_cloud, paths)),
        "write_cloud": lambda: list(map(write_cloud, (out / p.name for p in paths), clouds)),
        "model(xyz)": lambda: [model(cloud.xyz) for cloud in clouds],
        "model.features": lambda: [model.features(cloud.xyz) for cloud in clouds],
        "predict_files": partial(model.predict_files, scans, out / "again"),
        "make_products": partial(make_products, out / "again", out / "delivered_again"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    logging.disable(logging.WARNING)
    print(machine())
    for kind in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as folder:
            (scans := Path(folder, "scans")).mkdir()
            for points in KINDS[kind](scans):
                out = Path(folder, "out")
                times = best(_commands(scans, out) | _calls(scans, out), 1)
                parts = (f"{name} {seconds:.2f}" for name, seconds in times.items())
                print(f"{kind}, {points:,} points: {', '.join(parts)}", flush=True)
                shutil.rmtree(out)


if __name__ == "__main__":
    main()
