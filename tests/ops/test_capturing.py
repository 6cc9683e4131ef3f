"""A step that is captured in a CUDA graph, and what can be checked of it without a GPU."""

import pytest
import torch

from flexnet import ops
from flexnet.ops import reference
from flexnet.ops._internal import backends

from .compare import assert_close

KERNELS = ops.flex_conv, ops.max_pool, ops.bilateral_slice_apply
TWINS = reference.flex_conv, lambda *x: reference.max_pool(*x)[0], reference.bilateral_slice_apply


def workload(device):
    shapes = (500, 8), (3, 8, 4), (3, 8), (1, 4, 4, 8, 3, 4), (1, 40, 50, 3), (500, 3)
    *inputs, points = [torch.rand(shape, device=device) for shape in shapes]
    table = torch.randint(500, (500, 6), device=device)

    def step(functions=KERNELS, dtype=torch.float32):
        (conv, pool, apply), own = functions, [x.to(dtype) for x in inputs]
        features, dense, depthwise, grid, pixels = own
        results = [conv(features, points.to(dtype), table, w, w[0]) for w in (dense, depthwise)]
        results += [pool(features, table), apply(grid, pixels[..., 0], pixels)]
        return torch.autograd.grad(sum(result.square().sum() for result in results), own)

    return [x.requires_grad_() for x in inputs], step


def test_a_repeated_step_sees_values_that_changed_in_place(device):
    inputs, step = workload(device)
    step()
    for tensor in inputs:
        tensor.detach().uniform_()
    for ours, expected in zip(step(), step(TWINS, torch.float64), strict=True):
        assert_close(ours, expected)


def test_the_gpus_step_reads_no_value_on_the_host(simulator, monkeypatch):
    """A read would wait for the GPU, which is an error while a graph is captured."""
    (_, step), reads = workload("cpu"), []
    monkeypatch.setattr(type(simulator), "run", backends.Backend.run)  # its guards read values
    for name in ("item", "tolist", "__bool__", "__int__", "__float__", "__index__"):

        def noted(self, name=name, original=getattr(torch.Tensor, name)):  # noqa: B008
            reads.append(name)
            return original(self)

        monkeypatch.setattr(torch.Tensor, name, noted)
    step()
    assert reads == []


@pytest.mark.gpu
def test_a_cuda_graph_on_a_side_stream_replays_with_new_values():
    inputs, step = workload("cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        captured = step()
    for tensor in inputs:
        tensor.detach().uniform_()
    graph.replay()
    for ours, expected in zip(captured, step(), strict=True):
        assert_close(ours, expected.double())
