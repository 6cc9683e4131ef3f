"""Puts a tile for the demo in a folder: a real one where it can be had, else a generated town."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import yaml

from flexnet.airborne.generated.lands import town
from flexnet.data import Cloud, write_cloud
from flexnet.data.download import download
from flexnet.errors import InputError

_CONFIGS = Path(__file__).parent.parent / "configs"
_TILE = "test/village_2819_32248.laz"  # which the ready model has not learnt from


def real_tile(folder: Path) -> None:
    if (local := Path(os.environ.get("FLEXNET_TEST_DATA", "datasets"), "lidarhd", _TILE)).exists():
        shutil.copy(local, folder)
        return
    dataset = yaml.safe_load((_CONFIGS / "dataset/lidarhd.yaml").read_text())
    (entry,) = (each for each in dataset["files"] if each["name"] == _TILE)
    mirror = (
        sys.argv[2]
        if sys.argv[2:]
        else yaml.safe_load((_CONFIGS / "download.yaml").read_text())["mirror"]
    )
    download(dataset | {"files": [entry | {"name": Path(_TILE).name}]}, mirror, folder)


def main() -> None:
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    try:
        real_tile(folder)
        print("The demo's tile is from Lidar HD, by IGN (France).")
    except InputError:
        print("No real tile could be fetched, so the demo uses a synthetic one.")
        xyz = town(np.random.default_rng(4), 60_000).xyz.astype(np.float64)
        write_cloud(folder / "synthetic_town.laz", Cloud(xyz, None, {}))


if __name__ == "__main__":
    main()
