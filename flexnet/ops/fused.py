"""A stage of `FlexConvNet`'s inference as one kernel, without gradients. It is not public."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from ._internal.backends import backend_for
from .flex import flex_conv
from .neighborhood import Neighborhood, graph_arguments
from .pooling import max_pool


def _through(rows: Tensor, weights: Tensor) -> Tensor:
    return torch.addmm(weights[-1], rows, weights[:-1])


@dataclass
class Gathered:
    """What a stage takes from other rows: the maximum of `source` (P, C) over `neighbors`.

    With `mixing` (6, C), which has theta, the bias, a scale and a shift, it is instead
    `flex_conv(source) + scale * (maximum - source) + shift`.
    """

    source: Tensor
    neighbors: Neighborhood
    positions: Tensor | None = None
    mixing: Tensor | None = None

    def plain(self) -> Tensor:
        maxima = max_pool(self.source, self.neighbors)
        if self.mixing is None or self.positions is None:
            return maxima
        theta, bias, scale, shift = self.mixing[:3], *self.mixing[3:]
        mixed = flex_conv(self.source, self.positions, self.neighbors, theta, bias)
        return mixed.addcmul_(maxima.sub_(self.source), scale).add_(shift)


@dataclass
class Stage:
    """Its weights are (inputs + 1, outputs), with the bias last. Each term is optional:

    rows = base + gathered + entry(inputs)
    rows += second(relu(first(guide, or else rows)))
    rows = relu(rows), if it is to `rectify`
    next = exit(rows)
    """

    entry: Tensor | None = None
    first: Tensor | None = None
    second: Tensor | None = None
    rectify: bool = False
    exit: Tensor | None = None

    def plain(
        self,
        base: Tensor | None,
        gathered: Gathered | None,
        inputs: Tensor | None,
        guide: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """In torch and the public ops, on any device."""
        terms = [] if base is None else [base]
        terms += [gathered.plain()] if gathered else []
        terms += [] if self.entry is None or inputs is None else [_through(inputs, self.entry)]
        rows = functools.reduce(Tensor.add_, terms)
        if self.first is not None and self.second is not None:
            hidden = _through(rows if guide is None else guide, self.first).relu_()
            rows.addmm_(hidden, self.second[:-1]).add_(self.second[-1])
        rows = rows.relu_() if self.rectify else rows
        return rows, rows if self.exit is None else _through(rows, self.exit)

    def __call__(
        self,
        base: Tensor | None = None,
        gathered: Gathered | None = None,
        inputs: Tensor | None = None,
        guide: Tensor | None = None,
        keep: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """The rows, which overwrite `base`, and the next, which without an exit are the rows.

        Unless it is to `keep` them, the rows may be empty.
        """
        like = gathered.source if gathered else inputs if base is None else base
        assert like is not None
        if not like.is_cpu or (backend := backend_for(like)).gpu:
            return self.plain(base, gathered, inputs, guide)
        count = gathered.neighbors.targets if gathered else len(like)
        width = like.shape[1] if self.entry is None else self.entry.shape[1]
        rows = following = None
        if keep or self.exit is None:
            rows = backend.empty(like, (count, width)) if base is None else base.contiguous()
        if self.exit is not None:
            following = backend.empty(like, (count, self.exit.shape[1]))
        gather: tuple[Tensor | None, ...] = (None,) * 5
        if gathered:
            graph = graph_arguments(gathered.neighbors)[:2]
            gather = gathered.source, *graph, gathered.positions, gathered.mixing
        layers = guide, self.first, self.second, self.rectify, self.exit
        backend.run("fused_stage", base, inputs, self.entry, *gather, *layers, rows, following)
        rows = like.new_empty(0, width) if rows is None else rows
        return rows, rows if following is None else following
