"""Muon (Jordan et al., 2024) for the weight matrices, and AdamW for all other parameters.

torch's own Muon takes matrices only, so it would need a second optimiser, and it iterates in
bfloat16, which most CPUs emulate.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..models.protocols import NamesItsMatrices
from ..ops._internal.backends import backend_for
from ..ops._internal.searching import on_gpu_kernels

_SMALLEST_STACK, _LARGEST_PADDED = 128, 512
_LARGEST_CACHED = 1 << 16  # entries of a matrix that one core of a CPU iterates on alone
_NARROWEST = 16  # input and output layers are narrower, and train better with AdamW
_MOMENTUM = 0.95
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


def _sides(weights: Tensor) -> tuple[int, int]:
    """As a matrix: a convolution has a row for each output channel."""
    return len(weights), math.prod(weights.shape[1:])


def hidden_matrices(module: nn.Module) -> set[Tensor]:
    """The parameters that Muon takes: each wide matrix, unless a network names its own."""
    if isinstance(module, NamesItsMatrices):
        named = module.matrices_for_muon()
    else:
        named = [p for p in module.parameters(recurse=False) if p.dim() == 2]
        named += [p for child in module.children() for p in hidden_matrices(child)]
    return {p for p in named if min(_sides(p)) >= _NARROWEST}


def orthogonalized(matrices: Tensor) -> Tensor:
    """(B, M, N) with the same singular vectors, and singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    a, b, c = _QUINTIC
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):  # Newton-Schulz
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _stack_shape(matrix: Tensor) -> tuple[int, int] | None:
    """None for a CPU's kernel. A GPU gains more from fewer launches than it loses to padding."""
    short, long = sorted(_sides(matrix))
    if not on_gpu_kernels(matrix):
        is_small = short * long <= _LARGEST_CACHED
        return None if is_small and matrix.dtype == torch.float32 else (short, long)
    side = max(_SMALLEST_STACK, 1 << (long - 1).bit_length())
    return (side, side) if side <= _LARGEST_PADDED else (short, long)


class _Batch:
    """Orthogonalises small `matrices` of any shapes in one call of a CPU's kernel."""

    def __init__(self, matrices: list[Tensor]) -> None:
        like, sides = matrices[0], list(map(_sides, matrices))
        self.sides, self.quintic = torch.tensor(sides), like.new_tensor(_QUINTIC)
        # As large as a usual step of AdamW, so that one learning rate serves both.
        self.sizes = torch.cat([like.new_full((m * n,), 0.2 * max(m, n) ** 0.5) for m, n in sides])
        self.values = torch.empty_like(self.sizes)
        parts = self.values.split([matrix.numel() for matrix in matrices])
        self.views = [part.view_as(matrix) for part, matrix in zip(parts, matrices, strict=True)]

    def _orthogonalized(self) -> Tensor:
        backend = backend_for(self.values)
        backend.run("orthogonalize", self.sides, self.quintic, _ITERATIONS, self.values)
        return self.values

    def steps(self, directions: list[Tensor]) -> list[Tensor]:
        torch._foreach_copy_(self.views, directions)
        torch.mul(self._orthogonalized(), self.sizes, out=self.values)
        return self.views


class _Stack(_Batch):
    """The same in torch, in a stack of one `shape`. Transposing or padding changes nothing."""

    def __init__(self, matrices: list[Tensor], shape: tuple[int, int]) -> None:
        super().__init__(matrices)
        self.padded = self.values.new_zeros(len(matrices), *shape)
        slots = torch.arange(self.padded.numel(), device=self.padded.device).view_as(self.padded)
        places = []
        for (rows, columns), slot in zip(map(_sides, matrices), slots, strict=True):
            places.append((slot.T if rows > columns else slot)[:rows, :columns].flatten())
        self.places = torch.cat(places)

    def _orthogonalized(self) -> Tensor:
        self.padded.view(-1).index_copy_(0, self.places, self.values)
        return orthogonalized(self.padded).take(self.places)


class MuonAdamW(torch.optim.AdamW):
    """AdamW, except in the parameter groups that have `"muon": True`."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            if group.get("muon") and (used := [m for m in group["params"] if m.grad is not None]):
                self._step_matrices(used, group["lr"], group["weight_decay"])
        super().step()
        return loss

    @functools.cached_property
    def _known_batches(self) -> dict[Any, list[tuple[list[Any], _Batch]]]:
        return {}

    def _batches(self, matrices: list[Any]) -> list[tuple[list[Any], _Batch]]:
        """Those that are orthogonalised together, and what does it."""
        key = tuple((id(matrix), matrix.shape, matrix.dtype, matrix.device) for matrix in matrices)
        if key not in self._known_batches:
            alike = defaultdict(list)
            for matrix in matrices:
                alike[_stack_shape(matrix), matrix.dtype, matrix.device].append(matrix)
            if len(self._known_batches) > len(self.param_groups):  # other layers in each step
                self._known_batches.clear()
            self._known_batches[key] = [
                (members, _Stack(members, shape) if shape else _Batch(members))
                for (shape, *_), members in alike.items()
            ]
        return self._known_batches[key]

    def _step_matrices(self, matrices: list[Any], lr: float, weight_decay: float) -> None:
        """Uses up their gradients, so that AdamW passes them over."""
        states = [self.state[matrix] for matrix in matrices]
        for matrix, state in zip(matrices, states, strict=True):
            if not state:  # AdamW cannot load a state without a step
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        momenta, grads = [state["momentum"] for state in states], [m.grad for m in matrices]
        torch._foreach_lerp_(momenta, grads, 1 - _MOMENTUM)
        torch._foreach_lerp_(grads, momenta, _MOMENTUM)
        torch._foreach_mul_(matrices, 1 - lr * weight_decay)
        for members, batch in self._batches(matrices):
            torch._foreach_add_(members, batch.steps([each.grad for each in members]), alpha=-lr)
        for matrix in matrices:
            matrix.grad = None
