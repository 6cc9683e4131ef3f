"""Writing point clouds: labelled copies of a file, and new files."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..._files import PathLike, atomic, refuse_overwrite
from ...errors import InputError
from ..sidecars import PROJECTION, sidecar_contents, write_sidecars
from ..table import by_suffix, handler_for
from .base import CloudFile, writes_new
from .chunks import AXES, Columns, rows_of
from .fields import COLORS, find, input_fields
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


def _check_copyable(source: CloudFile, path: Path, codes: list[int]) -> None:
    if source.is_copied_to(path):
        source.check_copy(codes)
        return
    _writer(path).check_new(path, codes)
    if source.traits.has_faces:
        raise InputError(f"{path} cannot hold the faces of {source.path}. Write a .ply file.")


def check_adding(source: CloudFile, path: Path, names: Sequence[str]) -> None:
    """Raise now what `write_with_fields` would raise after all the work."""
    refuse_overwrite(source.path, path)
    if taken := [name for name in names if find(source.fields, name)]:
        raise InputError(
            f"{source.path} already has a field {taken[0]}, which the model's would replace. "
            "Predict from a scan without it, or rename it."
        )
    _check_copyable(source, path, [0])


def check_labelling(
    source: CloudFile, path: Path, codes: list[int], confidence: bool = False
) -> None:
    """The same for `write_labelled`."""
    refuse_overwrite(source.path, path)
    name = _output_format(source, path).traits.confidence_field
    if confidence and name in source.fields and not source.is_ours(source.traits.confidence_field):
        raise InputError(
            f"{source.path} has a {name} field of its own. Rename it, or pass confidence=false."
        )
    _check_copyable(source, path, codes)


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
    """Copy `source` to `path`, adding each point's class code, confidence and `more` fields."""
    traits = _output_format(source, path).traits
    fields = {traits.prediction_field: codes, traits.confidence_field: confidence, **(more or {})}
    added = {name: values for name, values in fields.items() if values is not None}
    own = source.traits.prediction_field, source.traits.confidence_field
    write_with_fields(source, path, added, check, set(filter(source.is_ours, own)))


def write_with_fields(
    source: CloudFile,
    path: Path,
    added: Columns,
    check: Callable[[], None],
    outdated: Collection[str] = (),
) -> None:
    """Copy `source` to `path` with the `added` fields. A new file lacks the `outdated` ones.

    `check` may raise, to keep the complete copy from taking its place.
    """
    kind = _output_format(source, path)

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
