"""Exports a model of scans to ONNX, with the preparation of `PointReader` and `ScanSpec`."""

from itertools import pairwise

import numpy as np

from .._files import PathLike
from ..data.clouds.spec import ScanSpec
from ..errors import InputError
from ..formats.clouds import fields
from ..formats.clouds.coordinates import UP_AXES
from ..store.checkpoint import Checkpoint
from ..survey import records
from .network import PointFile, exportable, outputs_of
from .values import Value, joined, percentiles

MOST_POINTS = 500_000


def _check_fits(checkpoint: Checkpoint, spec: ScanSpec, stages: bool) -> None:
    if spec.stages and stages:
        remedy = "Run it with flexnet-predict, or flexnet.load."
        if not spec.is_airborne:
            remedy = "For its network alone, whose labels then differ, pass stages=false."
        raise InputError(
            f"{checkpoint.path} has stages after its network ({', '.join(spec.stages)}), which an "
            f"ONNX file cannot hold. {remedy}"
        )
    if spec.categories or spec.fixed_grid or fields.ECHOES in spec.inputs:
        what = "each object's category" if spec.categories else "the map's own grid"
        raise InputError(
            f"{checkpoint.path} needs {what}, which an ONNX file is not told. "
            "Run it with flexnet-predict, or flexnet.load."
        )


def _relative(points: Value, voxel_size: float) -> Value:
    origin = percentiles(points.part([0], [records.ORIGIN_POINTS]), [50]).reshape(1, 3)
    step = voxel_size / records.STEPS_PER_VOXEL
    return (((points - origin) / step + records.ROUNDING_SHIFT).op("Floor") + 0.5) * step


def _standardised(raw: Value, kind: str, spec: ScanSpec, peak: Value) -> Value:
    if kind in spec.field_scales:
        center, scale = spec.field_scales[kind]
        return (raw - center) / scale
    if kind == "normals":
        return raw.take(UP_AXES[spec.up_axis], 1)
    if kind == "color":
        full = peak.like(255).where(peak <= 255, peak.at_least(65535))
        return raw / peak.like(1).where(peak <= 1, full) * 2 - 1
    every = raw.length() / records.SAMPLED_VALUES + 1
    sample = raw.op("Slice", [0], raw.length(), [0], every)
    low, middle, high = percentiles(sample, [10, 50, 90]).columns(3)
    offsets = sample - sample.reduce("Mean", 0)
    spread = (high - low) / 2
    for fallback in ((offsets * offsets).reduce("Mean", 0).sqrt(), 1):
        spread = spread.where(spread >= 1e-30, fallback)
    return (raw - middle) / spread


def _channels(raw: Value, kind: str, spec: ScanSpec) -> Value:
    """Those of one input, from its `raw` values (N, fields)."""
    peak = raw.op("Abs").op("ReduceMax")
    if kind == "returns":
        number, total = raw.columns(2)
        ends = [(number <= 1).to(np.float32), (number >= total).to(np.float32)]
        values = joined([*ends, total.at_least(1).op("Reciprocal")])
    else:
        values = _standardised(raw, kind, spec, peak).at_least(-3).at_most(3)
    values = joined([values, raw.column_of(1)])
    if kind not in fields.INPUT_KINDS:
        return values
    # As in a file, zeros throughout say that the scan lacks this input.
    if spec.inputs_optional:
        return values * (peak >= 1e-30).to(np.float32)
    return values.only_if(peak >= 1e-30, f"flexnet: this model needs {kind}, which is all zeros")


def _features(file: PointFile, spec: ScanSpec) -> list[Value]:
    names = [fields.usual_names(kind) for kind in spec.inputs]
    file.facts["features"] = [name for each in names for name in each]
    if not names:
        return []
    raw = file.input("features", np.float32, len(file.facts["features"]))
    raw = raw.only_if(raw * 0 <= 0, "flexnet: the features have NaN or infinity")
    ends = np.cumsum([0, *map(len, names)]).tolist()
    parts = (raw.part([first], [end], 1) for first, end in pairwise(ends))
    return [_channels(part, kind, spec) for part, kind in zip(parts, spec.inputs, strict=True)]


def export_onnx(
    checkpoint: Checkpoint, path: PathLike, dtype: str = "float32", stages: bool = True
) -> None:
    """From `points` (N, 3), in metres, and any `features` (N, F), as a file has them, to `logits`
    (N, classes), or to `values` (N, targets) in their own units."""
    spec = ScanSpec(**checkpoint.preprocessing)
    _check_fits(checkpoint, spec, stages)
    model, file = exportable(checkpoint), PointFile(dtype, spec.up_axis, MOST_POINTS)
    points = file.unless_rounded(_relative(file.points, spec.voxel_size), spec.voxel_size)
    outputs, shape = outputs_of(model, points, _features(file, spec)), ["N", spec.out_channels]
    if spec.classes:
        file.facts |= {"classes": spec.class_names, "codes": spec.output_codes}
        file.write(path, outputs / spec.temperature, "logits", shape)
    else:
        file.facts["targets"] = spec.targets
        centers, spreads = np.transpose(spec.target_scales)
        file.write(path, outputs * spreads + centers, "values", shape)
