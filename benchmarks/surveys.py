"""How labelling and products grow with a survey, and survive: `python -m benchmarks.surveys`.

Commands run as a user would run them. Most surveys are copies of one forest tile.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from flexnet.survey import make_products

from .jobs import FOREST, best, delaunay_terrain, report, run
from .timing import machine, required_data


def command(name: str, *settings: object) -> list[str]:
    return [str(Path(sys.executable).with_name(f"flexnet-{name}")), *map(str, settings)]


def measured(title: str, points: int, arguments: list[str]) -> None:
    began = time.perf_counter()
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    assert status == 0, arguments
    pace = f"{seconds:.1f} s, {seconds / points * 1e6:.2f} s a million"
    print(
        f"{title}, {points:,} points: {pace}, peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB",
        flush=True,
    )


def label(title: str, points: int, source: Path, products: bool = False) -> None:
    classified, delivery = source.with_name("classified"), source.with_name("delivery")
    measured(
        title,
        points,
        command("predict", "ckpt=airborne", f"input={source}", f"output={classified}/"),
    )
    if products:
        measured(
            "  its products",
            points,
            command("products", f"input={classified}", f"output={delivery}"),
        )
    for folder in (classified, delivery):
        shutil.rmtree(folder, ignore_errors=True)


def piece(side: float) -> laspy.LasData:
    """A square of the forest."""
    scan = laspy.read(required_data() / FOREST)
    return scan[((scan.xyz[:, :2] - scan.header.mins[:2]) < side).all(1)]


def write_moved(path: Path, scan: laspy.LasData, shifts: np.ndarray) -> int:
    """One file with a copy at each of `shifts` (n, 2), in metres. Returns its points."""
    path.parent.mkdir(exist_ok=True)
    with laspy.open(path, "w", header=scan.header) as writer:
        for x, y in (shifts / scan.header.scales[:2]).astype(int):
            points = scan.points.copy()
            points.X, points.Y = points.X + x, points.Y + y
            writer.write_points(points)
    return len(shifts) * len(scan)


def rows_of(count: int, side: float) -> np.ndarray:
    return np.stack(np.divmod(np.arange(count), int(count**0.5)), axis=1) * side


def many_tiles(folder: Path) -> None:
    scan = piece(25)
    for count in (200, 2000):
        for number, shift in enumerate(rows_of(count, 25)):
            write_moved(folder / f"{count}/{number:04}.laz", scan, shift[None])
        label(f"{count} tiles", count * len(scan), folder / str(count))


def one_file(folder: Path) -> None:
    scan = piece(180)
    for points in (5e6, 5e7):
        count = write_moved(folder / "a.laz", scan, rows_of(round(points / len(scan)), 180))
        label("One file", count, folder / "a.laz", products=True)


def corridor(folder: Path) -> None:
    scan = piece(30)
    steps = np.arange(471)[:, None]
    for title, shifts in {
        "A square": rows_of(942, 30),
        "A diagonal corridor of 20 km": np.vstack([steps * [30, 30], steps * [30, 30] + [30, 0]]),
    }.items():
        label(title, write_moved(folder / "a.laz", scan, shifts), folder / "a.laz", products=True)


def sparse(folder: Path) -> None:
    random, scan = np.random.default_rng(0), piece(1)
    xyz = random.random((1_400_000, 3)) * [5916, 5916, 1] + scan.header.mins
    spread = laspy.LasData(
        scan.header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=scan.header)
    )
    spread.xyz = xyz
    spread.write(folder / "a.laz")
    label("Points 5 m apart", len(xyz), folder / "a.laz")


def kills(folder: Path) -> None:
    """Each kill is followed by the same command. Once a job is complete, it is begun again."""
    scan, random = piece(60), np.random.default_rng(0)
    for number, shift in enumerate(rows_of(16, 60)):
        write_moved(folder / f"in/{number:02}.laz", scan, shift[None])

    def job(name: str) -> list[str]:
        paths = (
            f"input={folder}/in",
            f"output={folder}/{name}",
            f"products={folder}/{name}/delivery",
        )
        return command("predict", "ckpt=airborne", "tile_points=100000", *paths)

    def contents(name: str) -> dict[Path, bytes]:
        paths = (p for p in (folder / name).rglob("*") if p.suffix in (".laz", ".tif"))
        return {path.relative_to(folder / name): path.read_bytes() for path in paths}

    seconds, killed, same = best({"": partial(run, *job("whole"))}, 1)[""], 0, []
    while killed < 20 or (folder / "broken").exists():
        with subprocess.Popen(
            job("broken"), stdout=subprocess.DEVNULL, start_new_session=True
        ) as process:
            try:
                assert (
                    process.wait(random.uniform(0.3, 0.9) * seconds if killed < 20 else None) == 0
                )
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                killed += 1
                continue
        left = [*(folder / "broken").rglob(".partial*"), *(folder / "broken").rglob("products_*")]
        same.append(contents("broken") == contents("whole") and not left)
        shutil.rmtree(folder / "broken")
    print(f"{killed} kills in {len(same)} jobs. {sum(same)} ended as the unbroken one did.")


def products(folder: Path) -> None:
    """On both forest tiles in one file."""
    run("pdal", "merge", *required_data().glob("knn/bcts_?.laz"), source := folder / "scan.laz")
    paths = f"input={source}", f"output={folder}/out", "resolution=1", "overwrite=true"
    works = {
        "PDAL's terrain": partial(delaunay_terrain, source, folder),
        "flexnet-products": partial(run, *command("products", *paths)),
        "its terrain alone": partial(run, *command("products", *paths, "only=dtm")),
        "make_products, once imported": partial(
            make_products, source, folder / "out", True, resolution=1
        ),
    }
    report("Products", best(works, 5))  # type: ignore[arg-type]


def rasters(folder: Path) -> None:
    """From IGN's classes, against IGN's own rasters, whose cells lie half a cell aside."""
    name = "south_77055_627760"
    make_products(required_data() / f"lidarhd/train/{name}.laz", folder, resolution=0.5)
    for ours, theirs in {"dtm": "DTM", "dsm": "DSM", "chm": "DHM"}.items():
        path = required_data() / f"airborne/rasters/{name}_{theirs}.tif"
        with rasterio.open(path) as ign, rasterio.open(folder / f"{ours}.tif") as own:
            grid = {"transform": ign.transform, "width": ign.width, "height": ign.height}
            with WarpedVRT(own, resampling=Resampling.bilinear, **grid) as moved:
                found = moved.read(1, masked=True)
            errors = found - ign.read(1, masked=True)
        is_lower, is_bare = errors < -1, found < 0.01
        print(
            f"{ours}: RMS {np.mean(errors**2) ** 0.5:.3f} m, median {np.ma.median(errors):.3f} m.",
            f"Over 1 m higher: {np.mean(errors > 1):.1%}. Over 1 m lower: {is_lower.mean():.1%},",
            f"or {np.mean(is_lower & ~is_bare):.1%} without the cells that are 0 here.",
        )


def main() -> None:
    checks = {
        c.__name__: c for c in (many_tiles, one_file, corridor, sparse, kills, products, rasters)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    print(machine())
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as folder:
            checks[name](Path(folder))


if __name__ == "__main__":
    main()
