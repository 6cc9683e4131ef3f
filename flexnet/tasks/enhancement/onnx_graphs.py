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

BandWork = Callable[[str, str], str]  # of a band, and its first row's number (1)
_BAND_PIXELS, _MOST_ROWS = 1 << 15, 256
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
    def in_bands(
        self, picture: str, work: BandWork, margin: int = 0, then: BandWork | None = None
    ) -> str:
        """Joins what `work` makes of each band, and what is `then` made of that without its margin.

        Bands have a `margin` of rows where the picture does. They start at multiples of 8.
        """
        op, height = self.op, self.size(picture, 2)
        eighths = op(
            "Min", op("Div", [_BAND_PIXELS // 8], self.size(picture, 3)), [_MOST_ROWS // 8]
        )
        rows = op("Min", op("Mul", op("Add", eighths, [1 + margin // 2]), [8]), height)
        count = op("Div", op("Add", height, op("Sub", rows, [1])), rows)

        def band(step: str) -> str:
            top = op("Mul", step, rows)
            first = op("Max", op("Sub", top, [margin]), [0])
            last = op("Add", op("Add", top, rows), [margin])
            result = work(op("Slice", picture, first, last, _ROWS), first)
            skipped = op("Sub", top, first)
            own = op("Slice", result, skipped, op("Add", skipped, rows), _ROWS)
            return then(own, top) if then else own

        return self.joined(count, band, _ROWS[0])


def picture_named(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, "height", "width"])
