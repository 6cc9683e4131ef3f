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
from ..ops._internal.searching import on_gpu_kernels

_SMALLEST_STACK, _LARGEST_PADDED = 128, 512
_NARROWEST = 16  # input and output layers are narrower, and train better with AdamW
_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.775, 2.0315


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
    for _ in range(5):  # Newton-Schulz
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _stack_shape(matrix: Tensor) -> tuple[int, int]:
    """A GPU gains more from fewer launches than it loses to padding."""
    short, long = sorted(_sides(matrix))
    if not on_gpu_kernels(matrix):
        return short, long
    side = max(_SMALLEST_STACK, 1 << (long - 1).bit_length())
    return (side, side) if side <= _LARGEST_PADDED else (short, long)


class _Stack:
    """Orthogonalises `matrices` as one batch. Transposing or padding with zeros changes nothing."""

    def __init__(self, matrices: list[Tensor], shape: tuple[int, int]) -> None:
        like = matrices[0]
        self.padded = like.new_zeros(len(matrices), *shape)
        slots = torch.arange(self.padded.numel(), device=like.device).view_as(self.padded)
        places, sizes = [], []
        for matrix, slot in zip(matrices, slots, strict=True):
            rows, columns = _sides(matrix)
            places.append((slot.T if rows > columns else slot)[:rows, :columns].flatten())
            # As large as a usual step of AdamW, so that one learning rate serves both.
            sizes.append(like.new_full((matrix.numel(),), 0.2 * max(rows, columns) ** 0.5))
        self.places, self.sizes = torch.cat(places), torch.cat(sizes)
        self.values = torch.empty_like(self.sizes)
        parts = self.values.split([matrix.numel() for matrix in matrices])
        self.views = [part.view_as(matrix) for part, matrix in zip(parts, matrices, strict=True)]

    def steps(self, directions: list[Tensor]) -> list[Tensor]:
        torch._foreach_copy_(self.views, directions)
        self.padded.view(-1).index_copy_(0, self.places, self.values)
        torch.mul(orthogonalized(self.padded).take(self.places), self.sizes, out=self.values)
        return self.views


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
    def _stacks(self) -> dict[Any, _Stack]:
        return {}

    def _step_matrices(self, matrices: list[Any], lr: float, weight_decay: float) -> None:
        """Uses up their gradients, so that AdamW passes them over."""
        alike = defaultdict(list)
        for matrix in matrices:
            alike[_stack_shape(matrix), matrix.dtype, matrix.device].append(matrix)
            if not self.state[matrix]:  # AdamW cannot load a state without a step
                self.state[matrix].update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        momenta, grads = [self.state[m]["momentum"] for m in matrices], [m.grad for m in matrices]
        torch._foreach_lerp_(momenta, grads, 1 - _MOMENTUM)
        torch._foreach_lerp_(grads, momenta, _MOMENTUM)
        torch._foreach_mul_(matrices, 1 - lr * weight_decay)
        for kind, members in alike.items():
            if (key := (kind, *(member.shape for member in members))) not in self._stacks:
                self._stacks[key] = _Stack(members, kind[0])
            steps = self._stacks[key].steps([member.grad for member in members])
            torch._foreach_add_(members, steps, alpha=-lr)
        for matrix in matrices:
            matrix.grad = None
