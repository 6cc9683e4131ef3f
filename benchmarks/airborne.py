"""Scores an airborne model beside PDAL's SMRF: `python -m benchmarks.airborne [MODEL]`."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import laspy
import numpy as np

import flexnet
from flexnet.data import Cloud

from . import airborne_scores as scores
from .airborne_hard import awkward, steadiness, surfaces
from .airborne_lowland import cropping, false_share, flat_lands, lowland, wires
from .airborne_rules import ablation
from .airborne_sites import files, held_out_files, in_metres, labelled, smrf, table
from .timing import machine, required_data

_US_FOOT = 1200 / 3937


def accuracy(model: Any, folder: Path, peer: bool = True) -> None:
    rows = {}
    for path in files("val"):
        cloud = in_metres(path)
        truth, found = cloud.classification, labelled(model, cloud)
        kept = scores.is_scored(truth)
        right = (scores.merged(truth) == scores.merged(found.codes))[kept]
        gap = scores.calibration_error(found.confidence[kept], right)
        means = 100 * right.mean(), 100 * found.confidence[kept].mean()
        rows[path.stem] = [scores.class_miou(truth, found.codes), *means, gap]
    table("val", ["mIoU", "Accuracy", "Mean confidence", "Calibration error"], rows)
    names = ["flexnet", "SMRF"][: 1 + (peer and bool(shutil.which("pdal")))]
    for split in ("terrain", "isprs"):
        rows = {}
        for path in files(split):
            cloud = in_metres(path)
            answers = [labelled(model, cloud).codes, *(smrf(path, folder) for _ in names[1:])]
            if split == "terrain":
                rows[path.stem] = [
                    scores.terrain_error(cloud.xyz, cloud.classification, a) for a in answers
                ]
            else:
                rows[path.stem] = [
                    f(cloud.classification, a)
                    for f in (scores.total_error, scores.kappa)
                    for a in answers
                ]
        measures = ["RMS, m"] if split == "terrain" else ["error, %", "kappa"]
        table(split, [f"{name} {measure}" for measure in measures for name in names], rows)


def scores_alone(model: Any, folder: Path) -> None:
    accuracy(model, folder, peer=False)
    surfaces(model, folder, peer=False)


def held_out(model: Any, folder: Path) -> None:
    surfaces(model, folder, paths=held_out_files())
    lowland(model, folder, held_out_files())
    rows = {}
    for path in sorted((required_data() / "lidarhd/test").glob("*.laz")):
        truth, found = (cloud := in_metres(path)).classification, labelled(model, cloud).codes
        rows[path.stem] = [scores.class_miou(truth, found), false_share(truth, found)]
    table("lidarhd/test", ["mIoU", "False water and decks, %"], rows)


def noise(model: Any, _folder: Path) -> None:
    """100 points from 2 to 30 m under the ground: half alone, half in clumps of ten."""
    rows, random = {}, np.random.default_rng(0)
    for path in [*files("val"), *files("terrain")]:
        cloud = in_metres(path)
        anchors = random.choice(cloud.xyz[cloud.classification == 2], 55)
        anchors[:, 2] -= random.uniform(2, 30, 55)
        added = np.concatenate(
            [anchors[:50], anchors[50:].repeat(10, 0) + random.normal(0, 0.4, (50, 3))]
        )
        fields = {
            name: np.append(values, values[:1].repeat(100) * 0 + 1)
            for name, values in cloud.fields.items()
            if "return" in name
        }
        before = labelled(model, cloud).codes
        after = labelled(model, Cloud(np.concatenate([cloud.xyz, added]), None, fields)).codes
        rows[path.stem] = [100 * np.mean(after[-100:] == 7), 100 * np.mean(after[:-100] == before)]
    table("Low points", ["Found, %", "Other labels that stay, %"], rows)


def _classes(path: Path) -> np.ndarray:
    return np.asarray(laspy.read(path).classification)


def invariance(model: Any, folder: Path) -> None:
    """A site cut into 3 x 3 files, and the same in US survey feet, against the whole in metres."""
    rows = {}
    for path in [p for p in files("val") + files("terrain") if "nebraska" not in p.name]:
        scan, site = laspy.read(path), folder / path.stem
        (site / "tiles").mkdir(parents=True)
        model.predict_file(path, site / "whole.las")
        whole, tiled = _classes(site / "whole.las"), np.zeros(len(scan.points), np.uint8)
        xy = scan.xyz[:, :2]
        tile = ((xy - xy.min(0)) / (np.ptp(xy, axis=0) + 0.01) * 3).astype(int) @ [3, 1]
        for number in np.unique(tile):
            scan[tile == number].write(site / f"tiles/{number}.las")
        model.predict_files(site / "tiles", site / "out")
        for number in np.unique(tile):
            tiled[tile == number] = _classes(site / f"out/{number}.las")
        returns = {name: np.asarray(scan[name]) for name in ("return_number", "number_of_returns")}
        feet = model((scan.xyz / _US_FOOT).round(3), units="us-ft", **returns).codes
        rows[path.stem] = [100 * np.mean(tiled == whole), 100 * np.mean(feet == whole)]
    table("Same labels, %", ["In tiles", "In feet"], rows)


def painted_patches(cloud: Cloud, random: np.random.Generator) -> np.ndarray:
    """Ten squares that together cover 1% of the site."""
    xy = cloud.xyz[:, :2]
    half = np.sqrt(np.ptp(xy, axis=0).prod() * 0.001) / 2
    return np.any([(np.abs(xy - center) < half).all(1) for center in random.choice(xy, 10)], axis=0)


def _adapted(path: Path, codes: np.ndarray, site: Path) -> tuple[Any, float]:
    """The model that `init=airborne` makes of a scan with these `codes`, and its seconds."""
    scan = laspy.read(path)
    scan.classification = codes
    (site / "scans").mkdir(parents=True)
    scan.write(site / "scans/painted.laz")
    arguments = [
        "init=airborne",
        "data=clouds",
        f"data.root={site}/scans",
        f"output_dir={site}/run",
    ]
    began, command = time.perf_counter(), "from flexnet.cli import train; train()"
    subprocess.run([sys.executable, "-c", command, *arguments], check=True, capture_output=True)
    return flexnet.load(site / "run"), time.perf_counter() - began


def patches(model: Any, folder: Path) -> None:
    rows = {}
    for path in [p for p in files("val") if p.stem in ("au_fusa", "ch_zurich")]:
        cloud = in_metres(path)
        painted = painted_patches(cloud, np.random.default_rng(0))
        codes = np.where(painted, cloud.classification, 0)
        adapted, seconds = _adapted(path, codes, folder / path.stem)
        truth = cloud.classification[~painted]
        answers = (labelled(each, cloud).codes[~painted] for each in (model, adapted))
        rows[path.stem] = [*(scores.class_miou(truth, codes) for codes in answers), seconds]
    table("Patches", ["mIoU before", "mIoU after", "Seconds"], rows)


def new_class(model: Any, folder: Path) -> None:
    """Three strips, 10 m wide, in which one class is painted with a code that the model lacks."""
    sites = {path.stem: path for path in files("val", "hard") + held_out_files()}
    rows, town = {}, in_metres(sites["au_fusa"])
    for name, code in {"nl_corridor_12AN2_20": 14, "us_ky_georgetown": 17}.items():
        cloud = in_metres(path := sites[name])
        y, is_new = cloud.xyz[:, 1], cloud.classification == code
        painted = (np.abs(y[:, None] - np.percentile(y[is_new], [20, 50, 80])) < 5).any(1)
        is_named = cloud.classification != 1  # which in these files is all that was not classified
        codes = np.where(is_new, 20, cloud.classification) * (painted & is_named)
        adapted, seconds = _adapted(path, codes, folder / path.stem)
        found, wanted = labelled(adapted, cloud).codes[~painted] == 20, is_new[~painted]
        answers = (labelled(each, town).codes for each in (model, adapted))
        rows[f"{path.stem}, code {code}"] = [
            100 * found[wanted].mean(),
            100 * wanted[found].mean(),
            *(scores.class_miou(town.classification, codes) for codes in answers),
            seconds,
        ]
    table(
        "A new class", ["Recall", "Precision", "au_fusa before", "au_fusa after", "Seconds"], rows
    )


def main() -> None:
    every: list[Callable[[Any, Path], None]] = [accuracy, surfaces, lowland, cropping, flat_lands]
    every += [wires, awkward, steadiness, noise, invariance, ablation, patches, new_class, held_out]
    checks = {check.__name__: check for check in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="airborne")
    parser.add_argument("--map", help="a run of experiment=airborne_map, for the stage map")
    parser.add_argument("--only", nargs="+", choices=[*checks, "scores"], default=list(checks))
    arguments = parser.parse_args()
    stages = {"map": {"weights": arguments.map}} if arguments.map else None
    model = flexnet.load(arguments.model, keep=[], stages=stages)
    print(machine())
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            checks.get(name, scores_alone)(model, Path(folder))


if __name__ == "__main__":
    main()
