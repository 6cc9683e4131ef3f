"""How scans become a model's input, and its output class codes. Checkpoints store this."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...errors import InputError
from ...formats.clouds.classes import GROUND, Codes, PointClass
from ...formats.clouds.fields import ECHOES, field_count
from ...survey.records import Reading
from ...survey.store import Scales, Store
from .labels import LabelMap

_CHANNEL_COUNTS = {"color": 3, "returns": 3, "normals": 3}

log = logging.getLogger(__name__)


@dataclass
class ScanSpec:
    """A scan model's `spec`: its `inputs`, its `classes`, and how scans are prepared for it."""

    voxel_size: float
    classes: list[PointClass]  # in the order of the network's outputs
    label_field: str | None = None
    inputs: list[str] = field(default_factory=list)
    inputs_optional: bool = False  # trained to do without any of them
    field_scales: dict[str, list[float]] = field(default_factory=dict)  # centre, spread
    up_axis: str = "z"
    # Kinds of object, as in ShapeNetPart: name -> {"folder": str, "classes": [index, ...]}.
    categories: dict[str, dict[str, Any]] = field(default_factory=dict)
    metric: bool = False  # whether it learnt from scans that were converted to metres
    # Whether a .prj file and the stretch of a world map counted in that conversion.
    true_metres: bool = True
    # Voxels lie where the map's coordinates put them, so a tile is labelled as in the whole survey.
    fixed_grid: bool = False
    context: float = 0  # the least margin around a block, in voxels
    temperature: float = field(default=1.0, compare=False)  # calibrates the confidence
    is_of_land: bool = field(default=False, compare=False)  # all that it learnt from lay flat
    # The least and the most that it learnt from: of the points' spacing, and of a scan's width.
    spacings: list[float] = field(default_factory=list, compare=False)
    extents: list[float] = field(default_factory=list, compare=False)
    targets: list[str] = field(default_factory=list)  # the numeric fields that it learnt
    target_scales: list[list[float]] = field(default_factory=list, compare=False)  # centre, spread
    no_data: list[float] = field(default_factory=list, compare=False)  # in targets, beside NaN
    instance_field: str | None = None  # which says what object each point belongs to
    no_instance: list[float | str] | None = field(default=None, compare=False)  # ids of none
    object_width: float = field(default=0, compare=False)  # in voxels; blocks overlap by that more
    # What follows the network, in order, each with its settings. store/names.py lists them.
    stages: dict[str, dict[str, Any]] = field(default_factory=dict, compare=False)
    name: str | None = field(default=None, compare=False)  # of a ready model
    is_airborne: bool = field(default=False, compare=False)  # it is for any such survey, in metres
    adapter: str | None = field(default=None, compare=False)  # what `init=` adapts it with
    is_partly_labelled: bool = field(default=False, compare=False)  # it learnt from painted patches
    seen_codes: list[int] = field(default_factory=list, compare=False)  # in its training scans

    def __post_init__(self) -> None:
        self.classes = [PointClass(**c) if isinstance(c, dict) else c for c in self.classes]

    @property
    def reading(self) -> Reading:
        return Reading(self.voxel_size, self.inputs, self.fixed_grid)

    @property
    def class_names(self) -> list[str]:
        return [each.name for each in self.classes]

    @property
    def output_codes(self) -> list[int]:
        """What each class is written as."""
        return [each.output_code for each in self.classes]

    @property
    def codes(self) -> Codes:
        return {each.name: each.codes for each in self.classes}

    @property
    def label_map(self) -> LabelMap:
        return LabelMap(self.codes)

    def class_with(self, role: str) -> int | None:
        """The index of the class that has this role, if one has."""
        return next((at for at, each in enumerate(self.classes) if each.role == role), None)

    @property
    def ground_code(self) -> int | None:
        return next((each.output_code for each in self.classes if each.role == GROUND), None)

    @property
    def output_words(self) -> dict[int, str]:
        """By output code, for a model whose every class was labelled by a word."""
        words = {c.output_code: c.codes[0] for c in self.classes if c.codes}
        is_complete = all(c.codes and isinstance(c.codes[0], str) for c in self.classes)
        return words if is_complete and min(words) >= 0 else {}

    @property
    def channels(self) -> dict[str, slice]:
        """Where each input lies among the features. Its last channel is 1 where it is present.

        Echoes have no such channel.
        """
        spans, first = {}, 0
        for kind in self.inputs:
            spans[kind] = slice(first, first := first + _CHANNEL_COUNTS.get(kind, 1) + 1)
        return spans

    @property
    def in_channels(self) -> int:
        return max((span.stop for span in self.channels.values()), default=0) + len(self.categories)

    @property
    def out_channels(self) -> int:
        return len(self.classes) + len(self.targets)

    @property
    def learnt_fields(self) -> list[str]:
        """Those that follow the inputs in the records of a labelled store."""
        return [self.instance_field] if self.instance_field else self.targets

    def objects_of(self, records: np.ndarray) -> np.ndarray:
        """(N) int64 for such records: the number of each point's object in its file, or 0."""
        return records["values"][:, -1].astype(np.int64)

    def _targets_in(self, records: np.ndarray) -> np.ndarray:
        return records["values"][:, sum(map(field_count, self.inputs)) :][:, : len(self.targets)]

    def targets_of(self, records: np.ndarray) -> np.ndarray:
        """(N, T) for the records of a labelled store, whose values end with the targets."""
        return self._targets_in(records).copy()

    def blank_no_data(self, records: np.ndarray, declared: list[float]) -> None:
        """Puts NaN in place of the targets that stand for no value, as the largest floats do, and
        the one number for each target that its file has `declared` so."""
        targets = self._targets_in(records)
        with np.errstate(over="ignore"):
            given, own = (np.array(each, np.float32) for each in (self.no_data, declared))
        targets[np.isin(targets, given) | (targets == own) | (np.abs(targets) > 1e30)] = np.nan

    def standardised(self, targets: np.ndarray) -> np.ndarray:
        """(N, T) as a network learns them."""
        centers, spreads = np.array(self.target_scales, np.float32).T
        return (targets - centers) / spreads

    def in_own_units(self, outputs: np.ndarray) -> np.ndarray:
        """The inverse, for a network with one output for each target. Others stay as they are."""
        if outputs.shape[1] != len(self.targets):
            return outputs
        centers, spreads = np.array(self.target_scales, np.float32).T
        return outputs * spreads + centers

    def features(self, values: np.ndarray, scales: Scales, category: str | None) -> np.ndarray:
        """(N, in_channels) from raw `values`. `scales` has an entry for each input the file has."""
        out, first = np.zeros((self.in_channels, len(values)), np.float32), 0
        for kind, span in self.channels.items():
            raw = values[:, first : (first := first + field_count(kind))].T.copy()
            if kind not in scales:
                continue
            if kind == ECHOES:
                raw += np.array(scales[kind], np.float32)[:, None]  # so that both count from 1
                out[span] = (raw[0] >= 1) & (raw[0] < raw[1]), raw[0] > 1
                continue
            center, spread = self.field_scales.get(kind, scales[kind])
            if kind == "returns":
                out[span][:3] = raw[0] <= 1, raw[0] >= raw[1], 1 / np.maximum(raw[1], 1)
            else:
                out[span][:-1] = np.nan_to_num((raw - center) / spread, copy=False).clip(-3, 3)
            out[span][-1] = 1
        if category:
            out[list(self.categories).index(category) - len(self.categories)] = 1
        return np.ascontiguousarray(out.T)

    def features_of(self, store: Store, records: np.ndarray, category: str | None) -> np.ndarray:
        """The same for some of a store's records, which may come from several files."""
        groups = list(store.scale_groups(records))
        if len(groups) == 1:
            return self.features(records["values"], groups[0][1], category)
        out = np.empty((len(records), self.in_channels), np.float32)
        for rows, scales in groups:
            out[rows] = self.features(records["values"][rows], scales, category)
        return out

    def check_inputs(self, name: str, scales: Scales, warn: bool = True) -> None:
        """For the scan of that `name`."""
        if not (missing := [kind for kind in self.inputs if kind not in (*scales, ECHOES)]):
            return
        lacking = ", ".join(missing).replace("color", "color (red, green, blue)")
        if not self.inputs_optional:
            raise InputError(
                f"{name} has no usable {lacking}, which the model needs. Add the field, or "
                "train with data.input_dropout above 0, or without it in data.inputs."
            )
        if warn:
            log.warning(f"{name} has no {lacking}. The model was trained to do without.")
