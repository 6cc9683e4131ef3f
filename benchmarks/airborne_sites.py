"""Reads the surveys that airborne models are scored on, and labels them."""

import json
import subprocess
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.formats.clouds.reading import open_cloud

from .timing import required_data

# These choose nothing. Score them only once the weights and the settings are final.
_HELD_OUT = "airborne/terrain/ca_topography.laz", "airborne/hard/us_ky_georgetown.laz"


def held_out_files() -> list[Path]:
    return [required_data() / name for name in _HELD_OUT]


def files(*splits: str) -> list[Path]:
    found = (p for s in splits for p in sorted((required_data() / "airborne" / s).glob("*.laz")))
    return [path for path in found if path not in held_out_files()]


def lowland_files() -> list[Path]:
    return sorted((required_data() / "lowland").glob("*.laz"))


def in_metres(path: Path) -> Cloud:
    cloud, units = read_cloud(path), open_cloud(path).units()
    cloud.xyz *= [units.across, units.across, units.up] if units else 1
    return cloud


def labelled(model: Any, cloud: Cloud) -> Any:
    returns = {name: cloud[name] for name in ("return_number", "number_of_returns")}
    return model(cloud.xyz, **returns)


def listed_codes(path: Path) -> list[int]:
    """Those whose meaning is known. Points with other codes are not scored."""
    sites = json.loads((path.parent.parent / "sites.json").read_text())
    return [int(code) for code in sites[f"{path.parent.name}/{path.name}"]["codes"]]


def smrf(path: Path, folder: Path) -> np.ndarray:
    """At its defaults, on a copy in metres whose classes are cleared."""
    cloud = in_metres(path)
    returns = {name: cloud[name] for name in ("return_number", "number_of_returns")}
    write_cloud(folder / "plain.las", Cloud(cloud.xyz, None, returns))
    command = ["pdal", "translate", str(folder / "plain.las"), str(folder / "smrf.las"), "smrf"]
    subprocess.run(command, check=True, capture_output=True)
    return np.asarray(laspy.read(folder / "smrf.las").classification)


def table(title: str, header: list[str], rows: dict[str, list[float]]) -> None:
    """NaN stands for a score that a file does not have."""
    print(f"\n| {title} | {' | '.join(header)} |\n|---|{'--:|' * len(header)}")
    means = np.ma.masked_invalid(list(rows.values())).mean(0).filled(np.nan)
    for name, values in (rows | {"Mean": means}).items():
        cells = ("" if np.isnan(value) else f"{value:.3f}" for value in values)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
