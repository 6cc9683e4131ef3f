"""Works out from the training files the settings that the user left open."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import torch

from ... import ops
from ...errors import InputError
from ..cloud_files import fields
from ..cloud_files.base import CloudFile
from .store import UP_AXES

ASPRS_NAMES = {
    **{0: "never classified", 1: "unclassified", 2: "ground", 3: "low vegetation"},
    **{4: "medium vegetation", 5: "high vegetation", 6: "building", 7: "low noise"},
    **{8: "model key point", 9: "water", 10: "rail", 11: "road surface", 12: "overlap"},
    **{13: "wire guard", 14: "wire conductor", 15: "transmission tower", 16: "wire connector"},
    **{17: "bridge deck", 18: "high noise", 19: "overhead structure", 20: "ignored ground"},
    **{21: "snow", 22: "temporal exclusion"},
}
MAX_CLASSES = 255
_NEIGHBORS = 24


def some(files: Sequence[CloudFile], count: int) -> list[CloudFile]:
    return list(files[:: math.ceil(len(files) / count)])


def _suitable_voxel(file: CloudFile, up_axis: str) -> float | None:
    chunks = (file.coordinates(columns) for columns in file.chunks())
    clouds = (xyz[np.isfinite(xyz).all(1)] for xyz in chunks)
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
    height = np.ptp(np.percentile(first[:, UP_AXES[up_axis][2]], [1, 99]))
    return max(1.6 * spacing, min(height / 80, 0.25))


def voxel_size(files: Sequence[CloudFile], up_axis: str) -> float:
    sizes = [size for file in some(files, 5) if (size := _suitable_voxel(file, up_axis))]
    return float(f"{np.median(sizes):.2g}") if sizes else 1.0


def usable_inputs(files: Sequence[CloudFile], label: str) -> list[str]:
    """The kinds of input that vary within at least half of the files."""
    sample, votes = some(files, 8), Counter[str]()
    for file in sample:
        columns = next(file.chunks())
        for kind in fields.INPUT_KINDS:
            names = fields.input_fields(file.fields, kind) or []
            values = [columns[n] for n in names if fields.plain(n) != fields.plain(label)]
            votes[kind] += any(len(v) and np.nanmax(v) > np.nanmin(v) for v in values)
    return [kind for kind in fields.INPUT_KINDS if 2 * votes[kind] >= len(sample)]


def check_inputs(inputs: Sequence[str], files: Sequence[CloudFile], label: str) -> None:
    for kind in inputs:
        if fields.is_label_like(kind) or fields.plain(kind) == fields.plain(label):
            raise InputError(f"data.inputs: {kind} would give the labels away. Leave it out.")
        if not any(fields.input_fields(file.fields, kind) for file in files):
            raise InputError(
                f"data.inputs: no training file has {kind}. Choose from "
                f"{', '.join(fields.INPUT_KINDS)}, or a field: {', '.join(files[0].fields[3:])}."
            )


def given_classes(
    classes: Mapping[str, int | Sequence[int]], ignore: Sequence[int]
) -> dict[str, list[int]]:
    example = "as in data.classes={ground:[2],vegetation:[3,4,5]}"
    if not isinstance(classes, Mapping):
        raise InputError(f"data.classes: expected names with their codes, {example}.")
    named = {str(n): list(v) if isinstance(v, list | tuple) else [v] for n, v in classes.items()}
    codes = [code for group in named.values() for code in group]
    if not all(isinstance(code, int) for code in codes) or len(set(codes)) < len(codes):
        raise InputError(f"data.classes: expected whole codes, each in one class only, {example}.")
    kept = {name: [c for c in group if c not in ignore] for name, group in named.items()}
    return {name: group for name, group in kept.items() if group}  # type: ignore[misc]


def found_classes(
    counts: Counter[int], ignore: Sequence[int] | None, asprs: bool
) -> dict[str, list[int]]:
    """One class per code. By default, the codes that commonly mean "no label" are left out."""
    codes = sorted(set(counts) - {fields.UNLABELLED})
    if ignore is None:
        ignore = [code for code in codes if code < 0 or code == (0 if asprs else 255)]
        ignore = ignore if len(codes) - len(ignore) >= 2 else []
    names = ASPRS_NAMES if asprs else {}
    return {names.get(code, f"class {code}"): [code] for code in codes if code not in ignore}
