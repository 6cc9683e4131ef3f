import math
import random

import pytest
import torch
from torch.nn import functional as F

from flexnet import ops

from .compare import assert_matches


def expected(images, weights, stride, sides, dilation):
    top, left, bottom, right = sides
    padded = F.pad(images.permute(3, 2, 0, 1), (left, right, top, bottom))
    return F.conv2d(padded, weights.permute(3, 2, 0, 1), None, stride, 0, dilation).permute(
        2, 3, 1, 0
    )


@pytest.mark.parametrize(
    ("shape", "padding", "dilation"),
    [
        *[
            (shape, padding, 1)
            for shape in [(1, 256, 32, 256, 3, 1), (4, 128, 16, 128, 5, 2), (4, 128, 16, 256, 5, 2)]
            for padding in ("SAME", "VALID")
        ],
        ((1, 256, 32, 256, 3, 1), "SAME", 2),
    ],
)
def test_tvms_cases(shape, padding, dilation):
    batch, inputs, size, outputs, kernel, stride = shape
    images = torch.randn(size, size, inputs, batch)
    weights = torch.randn(kernel, kernel, inputs, outputs)
    sides = [kernel // 2 * dilation * (padding == "SAME")] * 4
    out = ops.conv2d_hwcn(images, weights, stride, padding, dilation)
    torch.testing.assert_close(
        out, expected(images, weights, stride, sides, dilation), rtol=0, atol=2e-3
    )


@pytest.mark.parametrize(
    ("padding", "sides"),
    [("SAME", (2, 1, 1, 1)), (1, (1,) * 4), ((2, 0), (2, 0, 2, 0)), ((0, 1, 2, 3),) * 2],
)
def test_paddings_and_gradients(dtype, padding, sides):
    assert_matches(
        lambda x, w: ops.conv2d_hwcn(x, w, (2, 1), padding, (1, 2), relu=True),
        lambda x, w: expected(x, w, (2, 1), sides, (1, 2)).relu(),
        torch.randn(9, 8, 3, 2, dtype=dtype),
        torch.randn(4, 2, 3, 5, dtype=dtype),
    )


def test_a_view_that_is_only_marked_as_negated():
    weights = torch.tensor(2j).conj().imag.reshape(1, 1, 1, 1)
    assert ops.conv2d_hwcn(torch.ones(1, 1, 1, 1), weights).item() == -2


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes_without_gradients(device, dtype, seed):
    draw = random.Random(seed)
    stride, dilation, taps = ([draw.randint(1, 3) for _ in range(2)] for _ in range(3))
    sides, batch = [draw.randint(0, 4) for _ in range(4)], (1, 2, 3, 5, 8, 9)[seed]
    images = torch.randn(draw.randint(7, 50), draw.randint(7, 50), seed + 1, batch, dtype=dtype)
    weights = torch.randn(*taps, seed + 1, draw.choice([1, 17, 70]), dtype=dtype)
    images[3, 3, 0, 0] = math.nan
    out = ops.conv2d_hwcn(images, weights, stride, sides, dilation, relu=seed % 2)
    right = expected(images.double(), weights.double(), stride, sides, dilation)
    right = right.relu() if seed % 2 else right
    torch.testing.assert_close(out.double(), right, rtol=0, atol=1e-4, equal_nan=True)
