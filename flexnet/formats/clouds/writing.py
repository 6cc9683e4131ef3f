"""Writing point clouds: labelled copies of a file, and new files."""

import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..._files import PathLike, atomic, refuse_overwrite
from ...errors import InputError
from ..table import by_suffix, handler_for
from . import base
from .base import AXES, CloudFile, Columns, LasOrigin
from .fields import COLORS, color_scale, input_fields
from .reading import Cloud
from .units import Units

log = logging.getLogger(__name__)


def _writer(path: Path) -> type[CloudFile]:
    kind = handler_for("cloud", path)
    if kind is None or not kind.writes_new():
        known = ", ".join(s for s, entry in by_suffix("cloud").items() if entry.load().writes_new())
        raise InputError(
            f"{path}: flexnet cannot write this format. End the name in one of {known}."
        )
    return kind


def _flat(columns: Columns) -> dict[str, np.ndarray]:
    """Numbers only, one per point, under names without blanks."""
    flat: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        name = re.sub(r"[\s,]+", "_", name)
        if values.ndim > 1:
            flat |= {f"{name}_{number}": part for number, part in enumerate(values.T)}
        elif values.dtype.kind in "iuf":
            flat[name] = values
        else:
            raise InputError(f"The field {name} holds text. Write the file in its own format.")
    return flat


class NewCloud:
    """What a format's `write_new` gets. A first pass has found what headers need."""

    def __init__(
        self,
        path: Path,
        chunks: Callable[[], Iterator[Columns]],
        crs: str | None,
        las: LasOrigin | None = None,
    ) -> None:
        self.path, self._chunks, self.crs, self.las = path, chunks, crs, las
        self.count = 0
        self.ranges: dict[str, tuple[float, float]] = {}  # NaN where a field holds a NaN
        self.fractional: set[str] = set()  # the fields with values that are not whole
        peak = 0.0
        for columns in self.chunks():
            self.colors = input_fields(list(columns), "color") or []  # the names of the three
            peak = max([peak, *(float(np.nanmax(columns[c], initial=0)) for c in self.colors)])
            self.color_scale = (
                color_scale(peak, columns[self.colors[0]].dtype) if self.colors else 1
            )
            self.count += len(columns["x"])
            for name, values in columns.items() if len(columns["x"]) else ():
                low, high = self.ranges.get(name, (np.inf, -np.inf))
                self.ranges[name] = np.minimum(low, values.min()), np.maximum(high, values.max())
                if (
                    name not in AXES
                    and values.dtype.kind == "f"
                    and (values != values.round()).any()
                ):
                    self.fractional.add(name)

    def chunks(self) -> Iterator[dict[str, np.ndarray]]:
        """At least one chunk, with one number per point in each field."""
        return map(_flat, self._chunks())


def write_cloud(path: PathLike, cloud: Cloud) -> None:
    """Write a cloud in the format that the suffix of `path` names."""
    kind = _writer(Path(path))
    columns = {**dict(zip(AXES, cloud.xyz.T, strict=True)), **cloud.fields}
    if cloud.rgb is not None and not input_fields(list(columns), "color"):
        columns |= dict(zip(COLORS, (cloud.rgb.T * 255).round().astype(np.uint8), strict=True))
    with atomic(path) as partial, partial.open("wb") as target:
        kind.write_new(target, NewCloud(Path(path), lambda: iter([columns]), cloud.crs, cloud.las))


def _output_format(source: CloudFile, path: Path) -> type[CloudFile]:
    return type(source) if source.is_copied_to(path) else _writer(path)


def check_labelling(
    source: CloudFile, path: Path, codes: list[int], confidence: bool = False
) -> None:
    """Raise now what `write_labelled` would raise after all the work."""
    refuse_overwrite(source.path, path)
    kind = _output_format(source, path)
    if confidence and kind.confidence_field in source.fields and not source.has_our_confidence:
        raise InputError(
            f"{source.path} has a {kind.confidence_field} field of its own. Rename it, or pass "
            "confidence=false."
        )
    if source.is_copied_to(path):
        source.check_codes(codes)
        return
    kind.check_new_codes(path, codes)
    if (units := source.units()) and units != Units() and not (kind.holds_crs and source.crs):
        log.warning(f"{path} cannot say that its coordinates are not in metres. Write a .laz file.")
    if source.has_faces:
        log.warning(f"{path} cannot hold the faces of {source.path}. Write a .ply to keep them.")


def write_labelled(
    source: CloudFile,
    path: Path,
    codes: np.ndarray,
    confidence: np.ndarray | None = None,
    height: np.ndarray | None = None,
    check: Callable[[], None] = lambda: None,
) -> None:
    """Copy `source` to `path`, adding each point's class code, confidence and height.

    `check` may raise, to keep the complete copy from taking its place.
    """
    kind = _output_format(source, path)
    added = {kind.prediction_field: codes}
    if confidence is not None:
        added[kind.confidence_field] = confidence
    if height is not None:
        added[base.HEIGHT_FIELD] = height

    def chunks() -> Iterator[Columns]:
        first = 0
        for columns in source.chunks():
            count = len(columns["x"])
            yield {**columns, **base.rows_of(added, first, count)}
            first += count

    with atomic(path) as partial, partial.open("wb+") as target:
        if source.is_copied_to(path):
            source.write_with(target, added, path.suffix.lower())
        else:
            kind.write_new(target, NewCloud(path, chunks, source.crs))
        check()
