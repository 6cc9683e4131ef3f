"""Builds one ONNX graph from exported parts, some of which run on a band of rows at a time."""

import itertools
import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

OPSET = 18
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


class Builder:
    """Values are known by their names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())

    def constant(self, value: Any) -> str:
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self.weights[-1].name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is no name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [name := next(self._names)], **attributes))
        return name

    def size(self, picture: str, axis: int) -> str:
        return self.op("Shape", picture, start=axis, end=axis + 1)

    def call(self, part: onnx.GraphProto, *inputs: str) -> list[str]:
        part = onnx.compose.add_prefix_graph(part, f"{next(self._names)}_")
        for own, given in zip(part.input, inputs, strict=True):
            self.nodes.append(helper.make_node("Identity", [given], [own.name]))
        self.nodes += part.node
        self.weights += part.initializer
        return [output.name for output in part.output]

    def in_bands(self, picture: str, work: Callable[[str, str], str], margin: int = 0) -> str:
        """Joins what `work` makes of each band, given with its first row's number (1).

        Bands have a `margin` of rows where the picture does. They start at multiples of 8.
        """
        op, height = self.op, self.size(picture, 2)
        eighths = op("Div", [_BAND_PIXELS // 8], self.size(picture, 3))
        rows = op("Min", op("Mul", op("Add", eighths, [1 + margin // 2]), [8]), height)
        count = op("Div", op("Add", height, op("Sub", rows, [1])), rows)

        outer, self.nodes = self.nodes, []
        step, going = next(self._names), next(self._names)
        top = op("Mul", step, rows)
        first = op("Max", op("Sub", top, [margin]), [0])
        result = work(
            op("Slice", picture, first, op("Add", op("Add", top, rows), [margin]), _ROWS), first
        )
        skipped = op("Sub", top, first)
        own = op("Slice", result, skipped, op("Add", skipped, rows), _ROWS)
        missing = op("Concat", [0] * 6, op("Sub", rows, self.size(own, 2)), [0], axis=0)
        band = op("Squeeze", op("Pad", own, missing), [0])  # a loop's results are all of one size
        outputs = _typed([op("Identity", going), band], [TensorProto.BOOL, TensorProto.FLOAT])
        inputs = [
            helper.make_tensor_value_info(*each, [])
            for each in ((step, TensorProto.INT64), (going, TensorProto.BOOL))
        ]
        body, self.nodes = helper.make_graph(self.nodes, "band", inputs, outputs), outer

        bands = op("Loop", op("Squeeze", count), True, body=body)
        shape = op("Concat", [1, 3, -1], self.size(picture, 3), axis=0)
        joined = op("Reshape", op("Transpose", bands, perm=[1, 0, 2, 3]), shape)
        return op("Slice", joined, [0], height, _ROWS)

    def model(self, result: str, inputs: Sequence[onnx.ValueInfoProto]) -> onnx.ModelProto:
        self.nodes.append(helper.make_node("Identity", [result], ["output"]))
        graph = helper.make_graph(
            self.nodes, "enhance", inputs, [picture_named("output")], self.weights
        )
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def picture_named(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, "height", "width"])


def _typed(names: Sequence[str], types: Sequence[int]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(*each, None) for each in zip(names, types, strict=True)]
