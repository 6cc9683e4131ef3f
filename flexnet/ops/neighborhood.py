"""A neighbour table together with its reverse, which gradients and transposed ops gather along."""

import torch
from torch import Tensor

from ..errors import is_debugging
from ._internal import checks
from ._internal.backends import backend_for, has_kernels
from ._internal.library import define, is_plain, needs_grad

# Indices, and where each row's start if the rows are ragged. See ops/common/graph.h.
Graph = tuple[Tensor, Tensor | None]
MaybeGraph = tuple[Tensor | None, Tensor | None]
GRAPH_SCHEMA = "Tensor indices, Tensor? starts, Tensor? back_indices, Tensor? back_starts"


def _narrow(table: Tensor) -> Tensor:
    """As int32. An index too large for that stays out of range."""
    return table if table.dtype == torch.int32 else table.clamp(-2, 2**31 - 1).int()


def _check_range(indices: Tensor, sources: int) -> None:
    low, high = (int(value) for value in indices.aminmax())
    if low < -1 or high >= sources:
        raise IndexError(
            f"neighbors: expected indices from 0 to {sources - 1}, or -1 for a missing one, "
            f"got {low if low < -1 else high}."
        )


def checked(indices: Tensor, starts: Tensor | None, sources: int) -> Tensor:
    """Indices as the kernels take them. A GPU checks their range in the kernel, without a sync."""
    narrow, backend = _narrow(indices), backend_for(indices)
    if starts is not None or not indices.numel() or (backend.gpu and not is_debugging()):
        return narrow
    if backend.gpu or not backend.run("are_rows", narrow.flatten(), sources):
        _check_range(indices, sources)
    return narrow


def _reverse(table: Tensor, sources: int) -> tuple[Tensor, Tensor]:
    backend, table = backend_for(table), checked(table, None, sources)
    rows = backend.empty(table, (table.numel(),))
    starts = backend.empty(table, (sources + 1,), torch.int64)
    if backend.gpu:
        size = backend.run("reverse_scratch_bytes", table, sources)
        scratch = backend.empty(table, (size,), torch.uint8)
        backend.run("reverse_by_sorting", table, scratch, rows, starts)
    else:
        backend.run("reverse_graph", table, rows, starts)
    return rows, starts


_reverse_op = define(
    "reverse_graph(Tensor table, SymInt sources) -> (Tensor, Tensor)",
    _reverse,
    lambda table, sources: (
        table.new_empty(table.numel(), dtype=torch.int32),
        table.new_empty(sources + 1, dtype=torch.int64),
    ),
)


def back_graph(indices: Tensor, back: MaybeGraph, sources: int) -> Graph:
    """In a backward pass: the reverse that was prepared, or else a new one."""
    return _reverse_op(indices, sources) if back[0] is None else (back[0], back[1])


class Neighborhood:
    """A neighbour table that builds its reverse once, for all the layers that share it.

    Args:
        table: (M, K), int32 or int64 rows of the source points, with -1 for a missing one.
            Do not change it afterwards.
        num_points: N, the number of source points.
    """

    def __init__(self, table: Tensor, num_points: int) -> None:
        checks.indices("neighbors", table)
        checks.shape("neighbors", table, "M", "K")
        self.table = _narrow(table).contiguous()
        self.num_points = checks.count("num_points", num_points)
        self.is_transposed = False
        self._reverse: list[Graph] = []  # shared with its transposes

    @property
    def sources(self) -> int:
        return self.table.shape[0] if self.is_transposed else self.num_points

    @property
    def targets(self) -> int:
        return self.num_points if self.is_transposed else self.table.shape[0]

    def transpose(self) -> "Neighborhood":
        """The same edges the other way: each point's neighbours are the rows that list it."""
        other = Neighborhood(self.table, self.num_points)
        other.is_transposed, other._reverse = not self.is_transposed, self._reverse
        return other

    def _graphs(self, needs_back: bool) -> tuple[Tensor | None, ...]:
        if (needs_back or self.is_transposed) and not self._reverse:
            with torch.inference_mode(False):  # a later training step may save it
                self._reverse.append(_reverse_op(self.table, self.num_points))
        if self.is_transposed:
            return *self._reverse[0], self.table, None
        return self.table, None, *(self._reverse[0] if needs_back else (None, None))


Neighbors = Tensor | Neighborhood


def as_neighborhood(neighbors: Neighbors, features: Tensor, sources: int) -> Neighborhood:
    if not isinstance(neighbors, Neighborhood):
        neighbors = Neighborhood(neighbors, sources)
    checks.same_device("neighbors", neighbors.table, features)
    if neighbors.sources != sources:
        raise ValueError(
            f"neighbors: expected a table over {sources} points, got one over {neighbors.sources}."
        )
    table = neighbors.table
    if not has_kernels(table.device) and table.numel() and is_plain([table]):
        _check_range(table, neighbors.num_points)  # which the references take for missing
    return neighbors


def graph_arguments(neighbors: Neighborhood, *inputs: Tensor) -> tuple[Tensor | None, ...]:
    """The arguments in GRAPH_SCHEMA. The reverse is built only if a gradient will need it."""
    return neighbors._graphs(needs_grad(*inputs))
