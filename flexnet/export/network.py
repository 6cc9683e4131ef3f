"""models/folded.py in ONNX operators, and what the files of all point models share."""

import json
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from .._files import PathLike, write_bytes
from ..errors import InputError
from ..formats.clouds.coordinates import UP_AXES
from ..models import FlexConvNet
from ..models.folded import Chain, Folded, FoldedBlock, FoldedEncoder, FoldedNet, affine_weights
from ..ops.fused import Stage
from ..store.checkpoint import Checkpoint
from .builder import Builder
from .pyramid import Level, Pyramid, pyramid_of
from .values import Value, joined

_COARSEST_STEP = 0.1  # in voxels, to which an input's type may have rounded the coordinates


def exportable(checkpoint: Checkpoint) -> FlexConvNet:
    model: Any = checkpoint.build_model()
    if type(model) is not FlexConvNet:
        cause = f"is a {type(getattr(model, 'backbone', model)).__name__}"
    elif not isinstance(model.folded(), Folded):
        cause = f"has a {type(model.head).__name__} for its head"
    elif model.terrain_cells or model.sampling != "voxel":
        cause = "has terrain_cells" if model.terrain_cells else f"has sampling={model.sampling}"
    else:
        return model
    raise InputError(
        f"{checkpoint.path} {cause}, which cannot be written as ONNX. Train the default model."
    )


def _through(rows: Value, weights: Tensor) -> Value:
    return rows @ weights[:-1].numpy() + weights[-1].numpy()


def _finish(stage: Stage, rows: Value, guide: Value | None = None) -> tuple[Value, Value]:
    """The rest of `Stage.plain`, from the sum of its terms."""
    if stage.first is not None and stage.second is not None:
        rows += _through(_through(guide or rows, stage.first).relu(), stage.second)
    rows = rows.relu() if stage.rectify else rows
    return rows, rows if stage.exit is None else _through(rows, stage.exit)


def _mixed(block: FoldedBlock, own: Value, level: Level) -> Value:
    assert block.mixing is not None
    around, mixing = own.take(level.neighbors), block.mixing.numpy()
    moments = level.factors @ around  # (M, 4, C)
    if block.dense:
        weights = np.concatenate([*block.dense[0].numpy(), block.dense[1].numpy()])
        convolved = moments.reshape(0, -1) @ weights
    else:
        convolved = (moments * mixing[:4]).reduce("Sum", 1, keep=False)
    return convolved + (around.reduce("Max", 1, keep=False) - own) * mixing[4] + mixing[5]


def _chain(chain: Chain, rows: Value, level: Level, guide: Value | None) -> tuple[Value, Value]:
    rows, own = _finish(chain.first, rows, guide)
    for block in chain.blocks:
        rows = rows if block.mixing is None else rows + _mixed(block, own, level)
        rows, own = _finish(block.stage, rows)
    return rows, own


def _descend(network: Folded, pyramid: Pyramid, features: list[Value]) -> tuple[list[Value], Value]:
    first, entry, skips = pyramid.levels[0], network.down[0].first.entry, []
    assert entry is not None
    inputs = [first.parents.means(each) for each in features]
    inputs += [(each + 1).op("Log") for each in pyramid.heights]
    inputs += [each.at_most(1) for each in pyramid.heights]
    rows = _through(joined([*inputs, first.geometry.column_of(1)]), entry)
    for depth, (chain, level) in enumerate(zip(network.down, pyramid.levels, strict=True)):
        rows = level.parents.maxima(rows) if depth else rows
        skip, rows = _chain(chain, rows, level, level.geometry)
        skips.append(skip)
    return skips, rows


@torch.no_grad()
def outputs_of(model: FlexConvNet, points: Value, features: list[Value]) -> Value:
    """For float64 `points` (N, 3), and the parts (N, c) of their features."""
    network, pyramid = model.folded(), pyramid_of(model, points)
    assert isinstance(network, FoldedNet | FoldedEncoder)
    (skips, rows), levels = _descend(network, pyramid, features), pyramid.levels
    if isinstance(network, FoldedEncoder):
        hidden, *_, last = network.head.mlp
        pooled = joined([rows.reduce("Max", 0), rows.reduce("Mean", 0)])
        return _through(_through(pooled, affine_weights(hidden)).relu(), affine_weights(last))
    for depth in reversed(range(len(network.up))):
        rows = skips[depth] + rows.take(levels[depth + 1].parents.of_row)
        rows = _chain(network.up[depth], rows, levels[depth], None)[1]
    rows = rows.take(levels[0].parents.of_row)
    if network.head.entry is not None:
        rows += _through(joined([*features, pyramid.within_voxel * 4]), network.head.entry)
    return _finish(network.head, rows)[1]


class PointFile:
    """An ONNX file in the making, whose first input is `points` (N, 3), of that `dtype`."""

    def __init__(self, dtype: str, up_axis: str, most_points: int) -> None:
        if dtype not in ("float32", "float64"):
            raise InputError(f"dtype: expected float32 or float64, got {dtype!r}.")
        self.build, self.inputs = Builder(), list[onnx.ValueInfoProto]()
        self.precision = float(np.finfo(dtype).eps)
        given = self.input("points", np.dtype(dtype).type, 3).to(np.float64)
        count = given.length()
        limit = f"flexnet: this model takes from 1 to {most_points:,} points at a time"
        given = given.only_if((count >= 1) & (count <= most_points), limit)
        given = given.only_if(given * 0 <= 0, "flexnet: leave out the points with NaN or infinity")
        self.points = given.take(UP_AXES[up_axis], 1)  # in float64, with z up
        self.facts: dict[str, Any] = {"up_axis": up_axis, "most_points": most_points}

    def input(self, name: str, dtype: type, channels: int) -> Value:
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(onnx.helper.make_tensor_value_info(name, kind, ["N", channels]))
        return Value(self.build, name, dtype)

    def unless_rounded(self, result: Value, voxel_size: Value | float) -> Value:
        """Map coordinates in float32 have lost their detail before they arrive."""
        step = self.points.op("Abs").reduce("Min", 0) * (self.precision / 2)
        return result.only_if(
            step / voxel_size <= _COARSEST_STEP,
            "flexnet: these coordinates are too large for float32. Subtract an offset first, "
            "or export with dtype=float64",
        )

    def write(self, path: PathLike, result: Value, name: str, shape: list[Any]) -> None:
        output = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        model = self.build.model(result.name, self.inputs, output)
        onnx.helper.set_model_props(model, {k: json.dumps(v) for k, v in self.facts.items()})
        write_bytes(path, model.SerializeToString())
