"""Single trees, beside a watershed: `python -m benchmarks.trees`.

It scores written files with code of its own, by the rules that flexnet/pretrained/trees.md gives.
"""

import argparse
import csv
import itertools
import json
import logging
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import laspy
import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from skimage.feature import peak_local_max
from skimage.segmentation import watershed

import flexnet

from .jobs import FOREST, TOWN, TOWN_TILE, best, report, run, write_copies
from .surveys import command, measured, piece, rows_of, write_moved
from .timing import machine, required_data

Method = Callable[[Path], np.ndarray]  # a plot's ids
_CELL = 0.5  # metres


def plots(name: str) -> list[Path]:
    return sorted((required_data() / "trees" / name).glob("*.laz"))


def watershed_trees(xyz: np.ndarray, heights: np.ndarray, blur: float, apart: int) -> np.ndarray:
    """Of the smoothed canopy. `heights` are 0 for what is no vegetation."""
    cells = tuple(((xyz - xyz.min(0))[:, :2] // _CELL).astype(int).T)
    canopy = np.full(np.max(cells, axis=1) + 1, -1.0)
    np.maximum.at(canopy, cells, heights)
    nearest = ndimage.distance_transform_edt(canopy < 0, return_indices=True)[1]
    canopy = ndimage.gaussian_filter(canopy[tuple(nearest)], blur / _CELL)
    tops = peak_local_max(canopy, apart, threshold_abs=2, exclude_border=False)
    markers = np.zeros(canopy.shape, int)
    markers[tuple(tops.T)] = 1 + np.arange(len(tops))
    return watershed(-canopy, markers, mask=canopy > 1)[cells] * (heights > 2)


def pairs_of(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The IoU of each pair of objects that meet, and the table of the points that they share."""
    first, second = (
        np.unique(np.append(0, ids), return_inverse=True)[1][1:] for ids in (one, other)
    )
    table = coo_array((np.ones(len(one)), (first, second))).tocsr().tocoo()
    unions = table.sum(1)[table.row] + table.sum(0)[table.col] - table.data
    return (table.data / unions)[(table.row > 0) & (table.col > 0)], table.tocsr()


def f1_by_points(method: Method, paths: list[Path]) -> float:
    matches = objects = 0
    for path in paths:
        ious, table = pairs_of(np.array(laspy.read(path).itc_ref), method(path))
        matches += (ious > 0.5).sum()
        objects += table.shape[0] - 1 + (table[1:].sum(0) > table.sum(0) / 2)[1:].sum()
    return 2 * matches / objects


def f1_by_boxes(method: Method) -> float:
    drawn, matches, objects = defaultdict(list), 0, 0
    with (required_data() / "trees/boxes/crowns.csv").open() as file:
        for row in csv.DictReader(file):
            drawn[row["plot"]].append([float(row[key]) for key in ("x0", "y0", "x1", "y1")])
    for path in plots("boxes"):
        xy, ids, true = laspy.read(path).xyz[:, :2], method(path), np.array(drawn[path.stem])
        trees = (xy[ids == each] for each in np.setdiff1d(ids, [0]))
        found = np.reshape([[*t.min(0), *t.max(0)] for t in trees if len(t) > 10], (-1, 1, 4))
        sides = np.minimum(found[..., 2:], true[:, 2:]) - np.maximum(found[..., :2], true[:, :2])
        areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (found, true))
        ious = (shared := sides.clip(0).prod(2)) / (areas - shared)
        matches += (ious[linear_sum_assignment(-ious)] > 0.4).sum()
        objects += len(found) + len(true)
    return 2 * matches / objects


def written(model: Any, field: str, folder: Path, path: Path) -> np.ndarray:
    model.predict_file(path, folder / "out.las")
    return np.array(laspy.read(folder / "out.las")[field])


def scores(folder: Path, trees: Any) -> None:
    """The watershed gets the ready model's vegetation and heights, and the best of 18 settings."""
    model, canopies = flexnet.load("airborne", trees=trees, height=True), {}
    for path in (*plots("train"), *plots("test"), *plots("boxes")):
        heights, scan = written(model, "HeightAboveGround", folder, path), laspy.read(path)
        is_plant = np.isin(laspy.read(folder / "out.las").classification, (3, 4, 5))
        canopies[path] = scan.xyz, np.nan_to_num(heights) * is_plant, laspy.read(folder / "out.las")

    def by_watershed(setting: tuple[float, int]) -> Method:
        return lambda path: watershed_trees(*canopies[path][:2], *setting)

    settings = itertools.product((0.25, 0.4, 0.5, 0.65, 0.8, 1.1), (1, 2, 3))
    chosen = max(settings, key=lambda each: f1_by_points(by_watershed(each), plots("train")))
    methods: dict[str, Method] = {
        f"A watershed, {chosen}": by_watershed(chosen),
        "trees=true": lambda path: np.array(canopies[path][2].treeID),
    }
    for name, method in methods.items():
        figures = *(f1_by_points(method, plots(s)) for s in ("train", "test")), f1_by_boxes(method)
        print("{}: train {:.3f}, test {:.3f}, boxes {:.3f}".format(name, *figures))


def own(folder: Path, _trees: Any) -> None:
    given = "task=instances", "data.instance_field=itc_ref", "trainer=cpu"
    run(
        *command("train", *given, f"data.root={plots('train')[0].parent}", f"output_dir={folder}/a")
    )
    seconds = json.loads((folder / "a/metrics.json").read_text())["training_seconds"]
    method = partial(written, flexnet.load(folder / "a"), "instance", folder)
    print(f"With no settings: test {f1_by_points(method, plots('test')):.3f}, in {seconds:.0f} s")


def seams(folder: Path, trees: Any) -> None:
    """The share of trees with an IoU over 0.9 with those of one file in one block."""
    for name in (FOREST, TOWN):
        scan = laspy.read(path := required_data() / name)
        whole = written(flexnet.load("airborne", trees=trees), "treeID", folder, path)
        xy = scan.xyz[:, :2] - scan.header.mins[:2]
        numbers = (xy / (xy.max(0) + 1) * 3).astype(int) @ [1, 3]
        (folder / "nine").mkdir(exist_ok=True)
        for number in range(9):
            scan[numbers == number].write(folder / f"nine/{number}.laz")
        for points in (1_500_000, 100_000):
            model = flexnet.load("airborne", trees=trees, tile_points=points)
            model.predict_files(folder / "nine", folder / "out", overwrite=True)
            ids = np.zeros(len(scan), np.int64)
            for number in range(9):
                ids[numbers == number] = laspy.read(folder / f"out/{number}.laz").treeID
            ious, table = pairs_of(whole, ids)
            same = (ious > 0.9).sum() / (count := max(table.shape) - 1)
            print(f"{name} in nine files, tile_points={points}: {same:.2%} of {count:,} trees")


def roofs(folder: Path, trees: Any) -> None:
    """By each survey's own classes: trees that are mostly roof or wire."""
    model, counts = flexnet.load("airborne", trees=trees, keep=[]), np.zeros(2, int)
    patterns = "airborne/val/*.laz", "airborne/hard/nl_*.laz", "lidarhd/val/*.laz"
    for path in sorted(p for pattern in patterns for p in required_data().glob(pattern)):
        scan = laspy.read(path)
        if not (is_built := np.isin(scan.classification, (6, 14, 15))).any():
            continue
        ids = written(model, "treeID", folder, path)
        shares = (np.bincount(ids, is_built) / np.bincount(ids).clip(1))[1:]
        counts += (found := [len(shares), int((shares > 0.5).sum())])
        print("{}: {} trees, {} of them mostly built".format(path.name, *found))
    print("All: {} trees, {} of them mostly built".format(*counts))


def speed(folder: Path, trees: Any) -> None:
    def predict(source: Path, *more: str) -> None:
        given = f"input={source}", f"output={folder}/out/", "overwrite=true"
        run(*command("predict", "ckpt=airborne", *given, *more))

    for name, source, count, across in (("forest", FOREST, 12, 4), ("town", TOWN_TILE, 24, 6)):
        write_copies(tiles := folder / name, count, 0, source, across)
        works: dict[str, Callable[[], object]] = {
            "labelling": partial(predict, tiles),
            "with trees": partial(predict, tiles, f"trees={trees}"),
        }
        report(f"{count} adjoining {name} tiles", best(works, 2))
        shutil.rmtree(folder / "out")


def growth(folder: Path, trees: Any) -> None:
    scan, out = piece(180), folder / "out.laz"
    for points in (5e6, 5e7):
        count = write_moved(folder / "a.laz", scan, rows_of(round(points / len(scan)), 180))
        given = f"input={folder / 'a.laz'}", f"output={out}", "overwrite=true"
        measured("One file", count, command("predict", "ckpt=airborne", f"trees={trees}", *given))
        given = f"input={out}", f"output={folder / 'delivery'}", "overwrite=true"
        measured("  its products", count, command("products", *given))


def main() -> None:
    parts = {part.__name__: part for part in (scores, own, seams, roofs, speed, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--trees", default=True, help="a run of experiment=trees")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print(machine())
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options.trees)


if __name__ == "__main__":
    main()
