"""Builds one ONNX graph from exported parts, some of which run on a band of rows at a time."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from ...export.builder import OPSET, Builder

_BAND_PIXELS = 1 << 18
_ROWS = [2]  # the axis, in pictures (1, C, H, W)


class _Part(nn.Module):
    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, picture: Tensor, more: list[Tensor]) -> Any:
        return self.function(picture, *more)


def exported(model: nn.Module, function: Callable[..., Any], *more: Tensor) -> onnx.GraphProto:
    """`function` uses `model`, and takes a picture of any size and tensors shaped like `more`."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # of torchvision's absence
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Part(model, function).eval(),
            (torch.rand(1, 3, 300, 410), list(more)),
            dynamic_shapes=({2: "height", 3: "width"}, [None] * len(more)),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto.graph
    for each in (*graph.node, *graph.initializer):  # stack traces, with this machine's paths
        del each.metadata_props[:]
    return graph


class BandBuilder(Builder):
    def in_bands(self, picture: str, work: Callable[[str, str], str], margin: int = 0) -> str:
        """Joins what `work` makes of each band, given with its first row's number (1).

        Bands have a `margin` of rows where the picture does. They start at multiples of 8.
        """
        op, height = self.op, self.size(picture, 2)
        eighths = op("Div", [_BAND_PIXELS // 8], self.size(picture, 3))
        rows = op("Min", op("Mul", op("Add", eighths, [1 + margin // 2]), [8]), height)
        count = op("Div", op("Add", height, op("Sub", rows, [1])), rows)

        def band(step: str) -> str:
            top = op("Mul", step, rows)
            first = op("Max", op("Sub", top, [margin]), [0])
            last = op("Add", op("Add", top, rows), [margin])
            result = work(op("Slice", picture, first, last, _ROWS), first)
            skipped = op("Sub", top, first)
            own = op("Slice", result, skipped, op("Add", skipped, rows), _ROWS)
            missing = op("Concat", [0] * 6, op("Sub", rows, self.size(own, 2)), [0], axis=0)
            return op("Squeeze", op("Pad", own, missing), [0])

        bands = self.stacked(count, band, TensorProto.FLOAT)
        shape = op("Concat", [1, 3, -1], self.size(picture, 3), axis=0)
        joined = op("Reshape", op("Transpose", bands, perm=[1, 0, 2, 3]), shape)
        return op("Slice", joined, [0], height, _ROWS)


def picture_named(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, "height", "width"])
