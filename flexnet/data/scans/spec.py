"""How scans become a model's input, and its output class codes. Checkpoints store this."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...formats.clouds.fields import ECHOES
from .labels import IGNORED, Codes, LabelMap

__all__ = ["IGNORED", "ScanSpec"]

_FIELD_COUNTS = {"color": 3, "intensity": 1, "returns": 2, "normals": 3, ECHOES: 2}
_CHANNEL_COUNTS = {**_FIELD_COUNTS, "returns": 3, ECHOES: 1}


def field_count(kind: str) -> int:
    return _FIELD_COUNTS.get(kind, 1)


@dataclass
class ScanSpec:
    voxel_size: float
    classes: Codes  # the label map of scans that come with none of their own
    label_field: str | None = None
    inputs: list[str] = field(default_factory=list)
    inputs_optional: bool = False  # trained to do without any of them
    field_scales: dict[str, list[float]] = field(default_factory=dict)  # centre, spread
    up_axis: str = "z"
    # Kinds of object, as in ShapeNetPart: name -> {"folder": str, "classes": [index, ...]}.
    categories: dict[str, dict[str, Any]] = field(default_factory=dict)
    class_names: list[str] = field(default_factory=list)  # in the order of the network's outputs
    output_codes: list[int] = field(default_factory=list)  # what each class is written as
    metric: bool = False  # whether it learnt from scans that were converted to metres
    # Voxels lie where the map's coordinates put them, so a tile is labelled as in the whole survey.
    fixed_grid: bool = False
    context: float = 0  # the least overlap around a tile, in voxels
    asprs: bool = False  # its classes are the ready model's, and vegetation is written by height
    temperature: float = field(default=1.0, compare=False)  # calibrates the confidence
    # The least and the most that it learnt from: of the points' spacing, and of a scan's width.
    spacings: list[float] = field(default_factory=list, compare=False)
    extents: list[float] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        self.class_names = self.class_names or list(self.classes)
        self.output_codes = self.output_codes or [codes[0] for codes in self.classes.values()]

    @property
    def output_words(self) -> dict[int, str]:
        """By output code, for a model whose every class was labelled by a word."""
        words = [codes[0] for codes in self.classes.values() if codes and isinstance(codes[0], str)]
        is_complete = len(words) == len(self.classes) and min(self.output_codes) >= 0
        return dict(zip(self.output_codes, words, strict=True)) if is_complete else {}

    @property
    def label_map(self) -> LabelMap:
        return LabelMap(self.classes)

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

    def class_indices(self, codes: np.ndarray) -> np.ndarray:
        """int64, with IGNORED for a code of no class."""
        return self.label_map.indices(codes)

    def features(
        self, values: np.ndarray, scales: dict[str, list[float]], category: str | None
    ) -> np.ndarray:
        """(N, in_channels) from raw `values`. `scales` has an entry for each input the file has."""
        out, first = np.zeros((self.in_channels, len(values)), np.float32), 0
        for kind, span in self.channels.items():
            raw = values[:, first : (first := first + field_count(kind))].T.copy()
            if kind not in scales:
                continue
            center, spread = self.field_scales.get(kind, scales[kind])
            if kind == ECHOES:
                out[span] = (raw[0] >= 1) & (raw[0] < raw[1]), raw[0] > 1
                continue
            if kind == "returns":
                out[span][:3] = raw[0] <= 1, raw[0] >= raw[1], 1 / np.maximum(raw[1], 1)
            else:
                out[span][:-1] = np.nan_to_num((raw - center) / spread, copy=False).clip(-3, 3)
            out[span][-1] = 1
        if category:
            out[list(self.categories).index(category) - len(self.categories)] = 1
        return np.ascontiguousarray(out.T)
