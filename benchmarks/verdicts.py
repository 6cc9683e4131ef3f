"""Whether the report's places to review are real: `python -m benchmarks.verdicts`.

Each real site is labelled anew and delivered. A serious place is real if the terrain there is
at least half of the place's height from that of the survey's own ground, in the same direction.
"""

import json
import logging
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import laspy
import numpy as np
from scipy.interpolate import LinearNDInterpolator

import flexnet
from flexnet.survey import make_products

from .airborne_sites import files, listed_codes
from .timing import required_data


def are_real(source: Path, places: list[dict[str, Any]]) -> np.ndarray:
    if not places:
        return np.zeros(0, bool)
    scan = laspy.read(source)
    ground = scan.xyz[np.isin(scan.classification, (2, 9))] - (corner := [*scan.header.mins[:2], 0])
    x, y, z, height = np.array([[p["x"], p["y"], p["z"], p["height"]] for p in places]).T
    xy = np.column_stack([x, y]) - corner[:2]
    theirs = LinearNDInterpolator(ground[:, :2], ground[:, 2])(xy)
    nearest = ground[[np.hypot(*(ground[:, :2] - each).T).argmin() for each in xy], 2]
    return (z - np.where(np.isnan(theirs), nearest, theirs)) / height >= 0.5


def main() -> None:
    logging.disable(logging.WARNING)
    model, verdicts, real = flexnet.load("airborne", keep=[]), Counter[str](), []
    sites = [path for path in files("val", "terrain", "hard") if listed_codes(path)]
    print(
        "| Site | Serious places | Real | Verdict | Checks with findings |\n|---|--:|--:|---|---|"
    )
    for source in sites + sorted((required_data() / "lowland").glob("*.laz")):
        with tempfile.TemporaryDirectory() as folder:
            model.predict_file(source, labelled := Path(folder, "labelled.las"))
            units = None if laspy.open(source).header.parse_crs() else "m"
            make_products(labelled, folder, only="report", units=units)
            facts = json.loads(Path(folder, "qa.json").read_text("utf-8"))
        real.append(are_real(source, [place for place in facts["review"] if place["serious"]]))
        verdicts[verdict := facts["verdict"].partition(":")[0]] += 1
        failed = ", ".join(check["name"] for check in facts["checks"] if check["findings"])
        print(f"| {source.stem} | {len(real[-1])} | {real[-1].sum()} | {verdict} | {failed} |")
    every = np.concatenate(real)
    print(f"\n{every.sum()} of {len(every)} serious places are real. Verdicts: {dict(verdicts)}")


if __name__ == "__main__":
    main()
