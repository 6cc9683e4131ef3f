"""Muon (Jordan et al., 2024) for the weight matrices, and AdamW for all other parameters.

torch's own Muon takes matrices only, so it would need a second optimiser, and it iterates in
bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_NARROWEST = 16  # input and output layers are narrower, and train better with AdamW
_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.775, 2.0315


def is_hidden_matrix(parameter: Tensor) -> bool:
    return parameter.dim() == 2 and min(parameter.shape) >= _NARROWEST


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


class MuonAdamW(torch.optim.AdamW):
    """AdamW, except in the parameter groups that have `"muon": True`."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"] if group.get("muon") else ():
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for matrices in by_shape.values():
                self._step_matrices(matrices, group["lr"], group["weight_decay"])
        super().step()
        return loss

    def _step_matrices(self, matrices: list[Any], lr: float, weight_decay: float) -> None:
        """Uses up their gradients, so that AdamW passes them over."""
        directions = []
        for matrix in matrices:
            state = self.state[matrix]
            if not state:  # AdamW cannot load a state without a step
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
            momentum = state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            directions.append(matrix.grad.lerp(momentum, _MOMENTUM))
            matrix.grad = None
        # As large as a usual step of AdamW, so that one learning rate serves both.
        size = lr * 0.2 * max(matrices[0].shape) ** 0.5
        for matrix, change in zip(matrices, orthogonalized(torch.stack(directions)), strict=True):
            matrix.mul_(1 - lr * weight_decay).sub_(change, alpha=size)
