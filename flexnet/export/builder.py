"""Builds an ONNX graph, one operator at a time."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

OPSET = 18


class Builder:
    """Values are known by their names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())

    def constant(self, value: Any) -> str:
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self.weights[-1].name

    def node(self, kind: str, results: int, *inputs: Any, **attributes: Any) -> list[str]:
        """For an operator with that many `results`. An input that is no name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = list(itertools.islice(self._names, results))
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.node(kind, 1, *inputs, **attributes)[0]

    def size(self, value: str, axis: int) -> str:
        """(1)."""
        return self.op("Shape", value, start=axis, end=axis + 1)

    def call(self, part: onnx.GraphProto, *inputs: str) -> list[str]:
        part = onnx.compose.add_prefix_graph(part, f"{next(self._names)}_")
        for own, given in zip(part.input, inputs, strict=True):
            self.nodes.append(helper.make_node("Identity", [given], [own.name]))
        self.nodes += part.node
        self.weights += part.initializer
        return [output.name for output in part.output]

    def stacked(self, count: str, work: Callable[[str], str], dtype: int) -> str:
        """What `work` makes of each number below `count` (1). Its results are all of one size."""
        outer, self.nodes = self.nodes, []
        step, going = next(self._names), next(self._names)
        results = [(self.op("Identity", going), TensorProto.BOOL), (work(step), dtype)]
        given = [(step, TensorProto.INT64), (going, TensorProto.BOOL)]
        inputs = [helper.make_tensor_value_info(*each, []) for each in given]
        outputs = [helper.make_tensor_value_info(*each, None) for each in results]
        body, self.nodes = helper.make_graph(self.nodes, "step", inputs, outputs), outer
        return self.op("Loop", self.op("Squeeze", count), True, body=body)

    def joined(self, count: str, work: Callable[[str], str], axis: int) -> str:
        """The floats that `work` makes of each number below `count` (1), one after the other."""
        outer, self.nodes = self.nodes, []
        step, going, before = itertools.islice(self._names, 3)
        after, still = self.op("SequenceInsert", before, work(step)), self.op("Identity", going)
        scalars = (step, TensorProto.INT64), (going, TensorProto.BOOL), (still, TensorProto.BOOL)
        *inputs, output = (helper.make_tensor_value_info(*each, []) for each in scalars)
        first, last = (
            helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)
            for name in (before, after)
        )
        body = helper.make_graph(self.nodes, "step", [*inputs, first], [output, last])
        self.nodes = outer
        parts = self.op(
            "Loop", self.op("Squeeze", count), True, self.op("SequenceEmpty"), body=body
        )
        return self.op("ConcatFromSequence", parts, axis=axis)

    def where(self, condition: str, work: Callable[[], str], otherwise: str) -> str:
        """The floats that `work` makes, which runs only if the `condition` (1) holds."""
        outer, branches = self.nodes, {}
        for name, make in {"then": work, "else": lambda: self.op("Identity", otherwise)}.items():
            self.nodes = []
            result = helper.make_tensor_value_info(make(), TensorProto.FLOAT, None)
            branches[f"{name}_branch"] = helper.make_graph(self.nodes, name, [], [result])
        self.nodes = outer
        return self.op("If", condition, **branches)

    def model(
        self, result: str, inputs: Sequence[onnx.ValueInfoProto], output: onnx.ValueInfoProto
    ) -> onnx.ModelProto:
        self.nodes.append(helper.make_node("Identity", [result], [output.name]))
        graph = helper.make_graph(self.nodes, "model", inputs, [output], self.weights)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
