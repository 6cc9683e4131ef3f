"""A quick comparison of each kernel family with its float64 reference."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import reference
from ._internal import backends
from .bilateral import bilateral_slice_apply
from .flex import flex_conv
from .knn import KnnIndex
from .pooling import max_pool


def _with_gradients(
    function: Callable[..., Tensor], inputs: list[Tensor], **place: Any
) -> list[Tensor]:
    inputs = [
        x.to(**place).requires_grad_() if x.is_floating_point() else x.to(place["device"])
        for x in inputs
    ]
    out = function(*inputs)
    grads = torch.autograd.grad(out.square().sum(), [x for x in inputs if x.requires_grad])
    return [value.detach().cpu().double() for value in (out, *grads)]


def disagreements(device: str) -> list[str]:
    """The ops whose results or gradients are wrong on `device`."""
    with torch.device("cpu"):  # for the data and the references, whatever the default device is
        return _disagreements(device)


def _disagreements(device: str) -> list[str]:
    generator = torch.Generator("cpu").manual_seed(0)

    def rand(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator)

    points, table = rand(301, 3), torch.randint(-1, 301, (301, 7), generator=generator)
    flex = [rand(301, 20), points, table]
    cases: dict[str, tuple[Any, Any, list[Tensor]]] = {
        f"kNN by {method}": (
            lambda x, method=method: KnnIndex(x, method=method).query(x, 5)[0],
            lambda x: reference.knn(x, x, 5)[0],
            [points],
        )
        for method in ("tree", "brute")
    }
    cases |= {
        "flex_conv": (flex_conv, reference.flex_conv, [*flex, rand(3, 20, 9), rand(20, 9)]),
        "depthwise flex_conv": (flex_conv, reference.flex_conv, [*flex, rand(3, 20), rand(20)]),
        "max_pool": (max_pool, lambda *x: reference.max_pool(*x)[0], flex[::2]),
        "bilateral_slice_apply": (
            bilateral_slice_apply,
            reference.bilateral_slice_apply,
            [rand(2, 3, 4, 5, 12), rand(2, 21, 35), rand(2, 21, 35, 3)],
        ),
    }
    wrong = []
    for name, (op, twin, inputs) in cases.items():
        ours = _with_gradients(op, [x.clone() for x in inputs], device=device)
        theirs = _with_gradients(twin, inputs, device="cpu", dtype=torch.float64)
        if not all(
            (a - b).abs().max() <= 1e-4 * b.abs().max() for a, b in zip(ours, theirs, strict=True)
        ):
            wrong.append(name)
    return wrong


class BackendState(NamedTuple):
    name: str
    state: str
    is_wrong: bool = False


def check_backends() -> list[BackendState]:
    """Every backend that this machine could run, each compared with the references."""
    places = [(f"CPU, {backend.name}", backend, "cpu") for backend in backends.cpu_backends()]
    has_gpu = torch.cuda.is_available()
    problem = backends.cuda_problem(torch.cuda.current_device()) if has_gpu else None
    if has_gpu and not problem:
        places.append((f"CUDA, {torch.cuda.get_device_name()}", places[0][1], "cuda"))
    states = []
    for name, backend, device in places:
        with backends.use(backend):
            wrong = disagreements(device)
        in_use = device == "cpu" and backend == backends.backend_for(torch.empty(0))
        verdict = f"DISAGREES in {', '.join(wrong)}" if wrong else "agrees with the reference"
        states.append(BackendState(name + " (in use)" * in_use, verdict, bool(wrong)))
    if problem:
        states.append(BackendState("CUDA", f"cannot run: {problem}"))
    elif not backends.cuda_backend():
        states.append(BackendState("CUDA", "not built; reinstall with nvcc on the PATH"))
    elif not has_gpu:
        states.append(BackendState("CUDA", "built, not checked: torch finds no GPU"))
    return states
