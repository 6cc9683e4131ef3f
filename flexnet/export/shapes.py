"""Exports a model of shapes to ONNX, with all of `ShapeSpec.sample_of`."""

import numpy as np

from .._files import PathLike
from ..data.shapes.spec import SPREADING_FACTOR, ShapeSpec
from ..store.checkpoint import Checkpoint
from .network import PointFile, exportable, outputs_of

MOST_POINTS = 10_000_000


def export_onnx(checkpoint: Checkpoint, path: PathLike, dtype: str = "float32") -> None:
    """From one shape's `points` (N, 3), in metres, to `logits` (1, classes)."""
    model, spec = exportable(checkpoint), ShapeSpec(**checkpoint.preprocessing)
    file = PointFile(dtype, spec.up_axis, MOST_POINTS)
    keys = (file.points.row_numbers() * SPREADING_FACTOR).op("Mod", 2**32)
    points = file.points.take(keys.smallest(keys.length().at_most(spec.points))[1])
    points -= points.reduce("Mean", 0)
    size = (points * points).reduce("Sum", 1).sqrt().reduce("Mean", 0) * 2
    size = size.only_if(size >= 1e-30, "flexnet: these points are all in one place")
    points = file.unless_rounded(points / size, size * spec.voxel_size)
    features = [points.to(np.float32)]
    if spec.sizes:
        least, most = spec.plausible_sizes
        size = size.only_if((size >= least) & (size <= most), "flexnet: pass the points in metres")
        scale = (size / spec.usual_size).op("Log").to(np.float32)
        features.append(features[0].column_of(scale))
    logits = outputs_of(model, points, features) / spec.temperature
    file.facts["classes"] = spec.class_names
    file.write(path, logits, "logits", [1, len(spec.class_names)])
