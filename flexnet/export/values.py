"""Tensors of an ONNX graph, with the arithmetic and the few methods that arrays have."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper

from .builder import Builder

_END = 2**62


@dataclass(frozen=True, eq=False)
class Value:
    """Each operation adds its operators to `build`. A plain number takes this value's `dtype`."""

    build: Builder
    name: str
    dtype: type

    def named(self, name: str, dtype: type | None = None) -> "Value":
        return Value(self.build, name, dtype or self.dtype)

    def like(self, other: Any) -> "Value":
        """`other` itself, or a constant of it."""
        if isinstance(other, Value):
            return other
        return self.named(self.build.constant(np.asarray(other, self.dtype)))

    def node(self, kind: str, results: int, *more: Any, **attributes: Any) -> list[str]:
        inputs = [each.name if isinstance(each, Value) else each for each in (self, *more)]
        return self.build.node(kind, results, *inputs, **attributes)

    def op(self, kind: str, *more: Any, dtype: type | None = None, **attributes: Any) -> "Value":
        """Any operator, with this value as its first input."""
        return self.named(self.node(kind, 1, *more, **attributes)[0], dtype)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", self.like(other))

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", self.like(other))

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", self.like(other))

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", self.like(other))

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", self.like(other))

    def __le__(self, other: Any) -> "Value":
        return self.op("LessOrEqual", self.like(other), dtype=np.bool_)

    def __ge__(self, other: Any) -> "Value":
        return self.op("GreaterOrEqual", self.like(other), dtype=np.bool_)

    def __and__(self, other: "Value") -> "Value":
        return self.op("And", other)

    def __neg__(self) -> "Value":
        return self.op("Neg")

    def to(self, dtype: type) -> "Value":
        return self.op("Cast", dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def at_least(self, other: Any) -> "Value":
        return self.op("Max", self.like(other))

    def at_most(self, other: Any) -> "Value":
        return self.op("Min", self.like(other))

    def sqrt(self) -> "Value":
        return self.op("Sqrt")

    def relu(self) -> "Value":
        return self.op("Relu")

    def reduce(self, kind: str, axis: int, keep: bool = True) -> "Value":
        """`kind` is Sum, Mean, Min or Max."""
        return self.op(f"Reduce{kind}", [axis], keepdims=int(keep))

    def reshape(self, *shape: int) -> "Value":
        return self.op("Reshape", list(shape))

    def unsqueeze(self, axis: int) -> "Value":
        return self.op("Unsqueeze", [axis])

    def take(self, rows: Any, axis: int = 0) -> "Value":
        return self.op("Gather", rows, axis=axis)

    def part(self, first: Any, end: Any = (_END,), axis: int = 0) -> "Value":
        """A slice. Its ends have the shape (1)."""
        return self.op("Slice", first, end, [axis])

    def columns(self, count: int, axis: int = 1) -> list["Value"]:
        """Each keeps that axis, with a length of 1."""
        return list(map(self.named, self.node("Split", count, axis=axis, num_outputs=count)))

    def column_of(self, value: Any) -> "Value":
        """(N, 1), with `value` for each of this one's rows."""
        return self.like(value).op("Expand", joined([count := self.length(), count.like([1])], 0))

    def length(self) -> "Value":
        """(1)."""
        return self.named(self.build.size(self.name, 0), np.int64)

    def row_numbers(self) -> "Value":
        count = self.length()
        return count.like(0).op("Range", count.op("Squeeze"), 1)

    def smallest(self, count: Any) -> tuple["Value", "Value"]:
        """That `count` (1) along the last axis, in order, and their places."""
        values, places = self.node("TopK", 2, count, largest=0)
        return self.named(values), self.named(places, np.int64)

    def where(self, condition: "Value", other: Any) -> "Value":
        return condition.op("Where", self, self.like(other), dtype=self.dtype)

    def only_if(self, condition: "Value", message: str) -> "Value":
        """The same, unless some of the `condition` is false. A runtime then stops at an operator
        whose name is the `message`, since ONNX has no other way to refuse."""
        has_failed = condition.op("Not").to(np.int64).op("ReduceMax", keepdims=0)
        return self + self.like([0]).op("Gather", has_failed, name=message)


def joined(values: list[Value], axis: int = 1) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis)


def percentiles(values: Value, percents: list[float]) -> Value:
    """(C, len(percents)) of the rows of `values` (N, C), as NumPy interpolates them."""
    ordered = values.op("Transpose").smallest(values.length())[0]
    places = (values.length() - 1).to(values.dtype) * (np.array(percents) / 100)
    low, high = (ordered.take(places.op(kind).to(np.int64), 1) for kind in ("Floor", "Ceil"))
    return low + (high - low) * (places - places.op("Floor"))
