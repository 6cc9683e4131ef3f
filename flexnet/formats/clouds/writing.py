"""Writing point clouds: labelled copies of a file, and new files."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ..._files import PathLike, atomic, refuse_overwrite
from ...errors import InputError
from ..sidecars import PROJECTION, sidecar_contents, write_sidecars
from ..table import by_suffix, handler_for
from .base import CloudFile, writes_new
from .chunks import AXES, Columns, rows_of
from .fields import COLORS, input_fields
from .new_cloud import NewCloud
from .reading import Cloud
from .units import Units, as_wkt1, wkt_of_units


def _writer(path: Path) -> type[CloudFile]:
    kind = handler_for("cloud", path)
    if kind is None or not writes_new(kind):
        known = ", ".join(s for s, entry in by_suffix("cloud").items() if writes_new(entry.load()))
        raise InputError(
            f"{path}: flexnet cannot write this format. End the name in one of {known}."
        )
    return kind


def write_cloud(path: PathLike, cloud: Cloud) -> None:
    """Write a cloud in the format that the suffix of `path` names."""
    kind = _writer(Path(path))
    columns = {**dict(zip(AXES, cloud.xyz.T, strict=True)), **cloud.fields}
    if cloud.rgb is not None and not input_fields(list(columns), "color"):
        columns |= dict(zip(COLORS, (cloud.rgb.T * 255).round().astype(np.uint8), strict=True))
    origin = cloud.crs, cloud.las, cloud.has_standard_gps_time
    with atomic(path) as partial, partial.open("wb") as target:
        kind.write_new(target, NewCloud(Path(path), lambda: iter([columns]), *origin))
        write_sidecars(Path(path), _crs_beside(kind, cloud.crs))


def _output_format(source: CloudFile, path: Path) -> type[CloudFile]:
    return type(source) if source.is_copied_to(path) else _writer(path)


def check_labelling(
    source: CloudFile, path: Path, codes: list[int], confidence: bool = False
) -> None:
    """Raise now what `write_labelled` would raise after all the work."""
    refuse_overwrite(source.path, path)
    kind = _output_format(source, path)
    if (
        confidence
        and kind.traits.confidence_field in source.fields
        and not source.is_ours(source.traits.confidence_field)
    ):
        raise InputError(
            f"{source.path} has a {kind.traits.confidence_field} field of its own. Rename it, or "
            "pass confidence=false."
        )
    if source.is_copied_to(path):
        source.check_copy(codes)
        return
    kind.check_new(path, codes)
    if source.traits.has_faces:
        raise InputError(f"{path} cannot hold the faces of {source.path}. Write a .ply file.")


def _crs_to_carry(source: CloudFile) -> str | None:
    units = None if source.crs else source.units()
    return wkt_of_units(units) if units and units != Units() else source.crs


def _crs_beside(kind: type[CloudFile], crs: str | None) -> dict[str, bytes]:
    """For a new file of a format that has no place for a CRS."""
    return {PROJECTION: as_wkt1(crs).encode()} if crs and not kind.traits.holds_crs else {}


def write_labelled(
    source: CloudFile,
    path: Path,
    codes: np.ndarray,
    confidence: np.ndarray | None = None,
    more: Mapping[str, np.ndarray | None] | None = None,
    check: Callable[[], None] = lambda: None,
) -> None:
    """Copy `source` to `path`, adding each point's class code, confidence and `more` fields.

    `check` may raise, to keep the complete copy from taking its place.
    """
    kind = _output_format(source, path)
    added = {kind.traits.prediction_field: codes}
    if confidence is not None:
        added[kind.traits.confidence_field] = confidence
    added |= {name: values for name, values in (more or {}).items() if values is not None}

    own = source.traits.prediction_field, source.traits.confidence_field
    outdated = set(filter(source.is_ours, own))

    def chunks() -> Iterator[Columns]:
        first = 0
        for columns in source.chunks():
            count = len(columns["x"])
            kept = {name: columns[name] for name in columns if name not in outdated}
            yield {**kept, **rows_of(added, first, count)}
            first += count

    sidecars = sidecar_contents(source.path)
    with atomic(path) as partial, partial.open("wb+") as target:
        if source.is_copied_to(path):
            source.write_with(target, added, path.suffix.lower())
            sidecars |= _crs_beside(kind, source.crs) if source.has_given_crs else {}
        else:
            crs = _crs_to_carry(source)
            kind.write_new(target, NewCloud(path, chunks, crs, None, source.has_standard_gps_time))
            sidecars = _crs_beside(kind, crs) | sidecars
        check()
        write_sidecars(path, sidecars)
