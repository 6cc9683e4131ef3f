"""An index out of range never passes in silence."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from flexnet import ops
from flexnet.ops import neighborhood

from .compare import on_gpu_kernels

NAMES = ["dense", "depthwise", "transposed", "max_pool", "sum_pool"]


def call(name, index, device=None):
    rows, points, theta = (torch.rand(size, device=device) for size in [(9, 4), (9, 3), (3, 4, 2)])
    table = torch.randint(9, (9, 5), device=device)
    table[7, 4] = index
    if name.endswith("pool"):
        return getattr(ops, name)(rows, table)
    theta = theta[..., 0] if name == "depthwise" else theta
    convolve = ops.flex_conv_transpose if name == "transposed" else ops.flex_conv
    return convolve(rows, points, table, theta, theta[0])


@pytest.mark.parametrize("index", [9, -2, 2**40])
@pytest.mark.parametrize("name", NAMES)
def test_it_is_refused(device, monkeypatch, name, index):
    assert call(name, -1).isfinite().all() and call(name, 8).isfinite().all()
    if device == "cpu" and on_gpu_kernels():  # a real GPU would be lost to the later tests
        with pytest.raises(RuntimeError, match="`neighbors` is out of range"):
            call(name, index)
    if on_gpu_kernels():
        monkeypatch.setenv("FLEXNET_DEBUG", "1")
    with pytest.raises(IndexError, match="neighbors"):
        call(name, index)


@pytest.mark.parametrize("name", NAMES)
def test_a_device_without_kernels_refuses_it(monkeypatch, name):
    for module in (neighborhood, ops.flex, ops.pooling):
        monkeypatch.setattr(module, "has_kernels", lambda _: False)
    with pytest.raises(IndexError, match="neighbors"):
        call(name, 9)


@pytest.mark.gpu
def test_it_stops_a_cuda_kernel():
    def printed(name):
        code = f"from tests.ops.test_index_range import call; call({name!r}, 9, 'cuda').cpu()"
        root = Path(__file__).parents[2]
        ended = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True)
        assert ended.returncode == 1
        return ended.stdout + ended.stderr

    for text in ThreadPoolExecutor(3).map(printed, ["depthwise", "transposed", "max_pool"]):
        assert b"flexnet: " in text and b"`neighbors` is out of range" in text
