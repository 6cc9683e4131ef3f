"""Works out from the training files the settings that the user left open."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
import torch

from ... import ops
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile, xyz_of
from ...formats.clouds.coordinates import CoordinateSystem
from ...survey.records import is_withheld

T = TypeVar("T")
_NEIGHBORS = 24


def some(files: Sequence[T], count: int) -> list[T]:
    return list(files[:: math.ceil(len(files) / count)])


def _suitable_voxel(file: CloudFile, system: CoordinateSystem) -> float | None:
    chunks = ((system.to_metres(xyz_of(file, c)), is_withheld(c)) for c in file.chunks())
    clouds = (xyz[np.isfinite(xyz).all(1) & ~withheld] for xyz, withheld in chunks)
    first = next(clouds)
    probes = torch.from_numpy(np.unique(first[:: 1 + len(first) // 400], axis=0))
    nearest = probes.new_zeros(len(probes), 0)
    for xyz in chain([first], clouds):  # a file in no spatial order shows its density only in full
        found = ops.KnnIndex(xyz).query(probes, _NEIGHBORS)[0]
        nearest = torch.cat([nearest, found], 1).sort().values[:, :_NEIGHBORS]
    areas = math.pi * nearest[:, -1]
    areas = areas[(areas > 0) & areas.isfinite()]
    if len(areas) == 0:
        return None
    spacing = float((areas.quantile(0.3) / _NEIGHBORS).sqrt())
    # In a very dense scan, voxels at the spacing would leave a crop too small to hold an object.
    height = np.ptp(np.percentile(first[:, 2], [1, 99]))
    return max(1.6 * spacing, min(height / 80, 0.25))


def voxel_size(scans: Sequence[tuple[CloudFile, CoordinateSystem]]) -> float:
    sizes = [size for scan in some(scans, 5) if (size := _suitable_voxel(*scan))]
    return float(f"{np.median(sizes):.2g}") if sizes else 1.0


def varying_label(files: Sequence[CloudFile]) -> str | None:
    """Of several fields that could be the label, the one that is not constant, if just one is."""
    seen = defaultdict[str, set[object]](set)
    for file in some(files, 8):
        if len(names := fields.likely_labels(file.fields)) > 1:
            for columns in file.chunks():
                for name in names:
                    seen[name].update(np.unique(columns[name])[:2].tolist())
    varying = [name for name, values in seen.items() if len(values) > 1]
    return varying[0] if len(varying) == 1 else None


def usable_inputs(files: Sequence[CloudFile], label_fields: Sequence[str]) -> list[str]:
    """The kinds of input that vary within at least half of the files."""
    sample, votes = some(list(zip(files, label_fields, strict=True)), 8), Counter[str]()
    for file, label in sample:
        columns = next(file.chunks())
        for kind in fields.INPUT_KINDS:
            names = fields.input_fields(file.fields, kind) or []
            values = [columns[n] for n in names if fields.plain(n) != fields.plain(label)]
            votes[kind] += any(len(v) and np.nanmax(v) > np.nanmin(v) for v in values)
    return [kind for kind in fields.INPUT_KINDS if 2 * votes[kind] >= len(sample)]


def check_inputs(
    inputs: Sequence[str], files: Sequence[CloudFile], label_fields: Sequence[str]
) -> None:
    for kind in inputs:
        if fields.is_label_like(kind) or fields.find(label_fields, kind):
            raise InputError(f"data.inputs: {kind} would give the labels away. Leave it out.")
        if not any(fields.input_fields(file.fields, kind) for file in files):
            raise InputError(
                f"data.inputs: no training file has {kind}. Choose from "
                f"{', '.join(fields.INPUT_KINDS)}, or a field: {', '.join(files[0].fields[3:])}."
            )


def holds_a_target(kind: str, files: Sequence[CloudFile], targets: Sequence[str]) -> bool:
    """Whether this input is made from one of the fields that are to be learnt."""
    names = [name for file in files for name in fields.input_fields(file.fields, kind) or ()]
    return any(fields.find(names, target) for target in targets)
