"""Comparisons with float64 references."""

import contextlib

import torch

from flexnet.ops._internal import backends


def strided(tensor):
    """The same values, neither contiguous nor aligned."""
    wider = tensor.new_zeros(*tensor.shape[:-1], 2 * tensor.shape[-1] + 1)
    return wider[..., 1::2].copy_(tensor)


def unaligned(tensor):
    """The same values, contiguous, one element off a 16-byte boundary."""
    return tensor.new_zeros(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor)


def assert_close(ours, expected):
    share = 2e-5 if ours.dtype == torch.float32 else 1e-12
    scale = float(expected.detach().abs().max()) if expected.numel() else 0
    torch.testing.assert_close(ours.double(), expected, rtol=0, atol=share * max(scale, 1))


def assert_matches(op, twin, *inputs):
    """Checks the result, and the gradient of every floating input."""

    def run(function, dtype):
        own = [
            x.detach().to(dtype or x.dtype).requires_grad_() if x.is_floating_point() else x
            for x in inputs
        ]
        out, wanted = function(*own), [x for x in own if x.requires_grad]
        grad = torch.arange(out.numel(), dtype=out.dtype).view(out.shape).remainder(7) - 2
        return [out, *torch.autograd.grad(out, wanted, grad, materialize_grads=True)]

    for ours, expected in zip(run(op, None), run(twin, torch.float64), strict=True):
        assert_close(ours, expected)


def gradcheck(function, *inputs):
    inputs = [x.double().requires_grad_() if x.is_floating_point() else x for x in inputs]
    # The slack for the GPU's atomics is far below the check's own tolerance.
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True, nondet_tol=1e-12)


def on_gpu_kernels():
    return backends.backend_for(torch.empty(0)).gpu


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
