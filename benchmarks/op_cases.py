"""Op workloads whose peers need torch alone, so that they run on any device."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from flexnet import ops
from flexnet.ops import reference

from .timing import Case, Work


def close(ours: Any, theirs: Any, share: float = 1e-3) -> None:
    """Agreement to a share of the largest value, which suits long float32 sums."""
    if isinstance(ours, Tensor):
        ours, theirs = [ours], [theirs]
    for mine, other in zip(ours, theirs, strict=True):
        other = torch.as_tensor(other)
        torch.testing.assert_close(
            mine, other, rtol=0, atol=share * float(other.detach().abs().max())
        )


def with_backward(forward: Work, inputs: list[Tensor], grad: Tensor) -> Work:
    def work() -> list[Tensor]:
        out = forward()
        return [out, *torch.autograd.grad(out, inputs, grad)]

    return work


def cdist_topk(
    p1: Tensor, p2: Tensor, k: int, lengths: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    distances = torch.cdist(p1, p2)
    if lengths is None:
        return distances.topk(k, largest=False).values.square()
    padding = [
        torch.arange(p.shape[1], device=p.device) >= n[:, None]
        for p, n in zip((p1, p2), lengths, strict=True)
    ]
    nearest = distances.masked_fill(padding[1][:, None], torch.inf).topk(k, largest=False).values
    return nearest.square().masked_fill(padding[0][..., None], 0)


def padded_knn(device: str) -> Iterator[Case]:
    for size, ragged in [(128, False), (512, False), (128, True), (512, True)]:
        p1 = torch.randn(32, 256, 3, device=device, requires_grad=True)
        p2 = torch.randn(32, size, 3, device=device, requires_grad=True)
        lengths = (
            torch.randint(1, 257, (32,), device=device),
            torch.randint(24, size + 1, (32,), device=device),
        )
        given = lengths if ragged else None
        grad = torch.ones(32, 256, 24, device=device)

        def ours(p1: Tensor = p1, p2: Tensor = p2, given: Any = given) -> Tensor:
            return ops.knn_points(p1, p2, given and given[0], given and given[1], K=24).dists

        yield Case(
            f"`knn_points` with backward, 32x256 in {size}, K=24, {'ragged' if ragged else 'full'}",
            6,
            with_backward(ours, [p1, p2], grad),
            {
                "`cdist` + `topk`": with_backward(
                    partial(cdist_topk, p1, p2, 24, given), [p1, p2], grad
                )
            },
            # cdist's rounding swaps near ties, and with them a few gradient terms.
            lambda a, b: (close(a[0], b[0]), close(a[1:], b[1:], 0.1))[0],  # type: ignore[func-returns-value]
        )


def flex_inputs(clouds: int, size: int, k: int, device: str, *channels: int) -> list[Tensor]:
    """Uniform points in random order: features, positions, neighbours, theta and bias."""
    positions = torch.rand(clouds * size, 3, device=device)
    offsets = torch.arange(clouds + 1) * size
    neighbors = ops.KnnIndex(positions, offsets).query(positions, k, offsets=offsets)[1]
    shapes = (clouds * size, channels[0]), (3, *channels), channels
    features, theta, bias = (torch.randn(s, device=device, requires_grad=True) for s in shapes)
    return [features, positions, neighbors, theta, bias]


def trained(function: Callable[..., Tensor], inputs: list[Tensor]) -> Work:
    """Forward and backward, for a function whose result has the shape of its first input."""
    grad = torch.linspace(-1, 1, inputs[0].numel(), device=inputs[0].device).view_as(inputs[0])
    return with_backward(partial(function, *inputs), [x for x in inputs if x.requires_grad], grad)


def flex(device: str) -> Iterator[Case]:
    dense = flex_inputs(8, 4096, 8, device, 64, 64)
    forward = partial(ops.flex_conv, *(x.detach() for x in dense))
    left, right, grad = (
        torch.randn(s, device=device) for s in [(32768, 256), (256, 64), (32768, 64)]
    )
    name = "`flex_conv`, 8x4096, K=8, 64 to 64"
    yield Case(name, 0.8, forward, {"its `mm` alone": lambda: left @ right}, None)
    name += ", with backward"
    products = {"its three `mm`": lambda: (left @ right, grad @ right.T, left.T @ grad)}
    yield Case(name, 0.65, trained(ops.flex_conv, dense), products, None)
    peers = {"reference": trained(reference.flex_conv, dense)}
    yield Case(name, 2, trained(ops.flex_conv, dense), peers, close)

    depthwise = flex_inputs(1, 200_000, 16, device, 32)
    peers = {"reference": trained(reference.flex_conv, depthwise)}
    if device == "cpu":
        peers["compiled reference"] = trained(torch.compile(reference.flex_conv), depthwise)
    name = "Depthwise `flex_conv` with backward, 200k, K=16, 32 channels"
    yield Case(name, 5, trained(ops.flex_conv, depthwise), peers, close)

    pooled = [depthwise[0], depthwise[2]]
    peers = {"gather + `max`": trained(lambda values, rows: values[rows].max(1).values, pooled)}
    yield Case("`max_pool` with backward, the same", 2, trained(ops.max_pool, pooled), peers, close)


def slice_inputs(batch: int, height: int, width: int, device: str) -> list[Any]:
    shapes = (batch, 16, 16, 8, 12), (batch, height, width), (batch, height, width, 3)
    grid, guide, pixels = (torch.rand(shape, device=device) for shape in shapes)
    # Off the bin centres, where rounding decides which slope the guide's gradient takes.
    return [grid, ((guide * 256).floor() + 0.5) / 256, pixels]


def slices(device: str) -> Iterator[Case]:
    pair = torch.rand(4, 16, 12, 8, 2, device=device), torch.rand(4, 640, 480, device=device)
    peers: dict[str, Work] = {"`grid_sample`": partial(reference.bilateral_slice, *pair)}
    name = "`bilateral_slice`, grid 4x16x12x8x2, guide 4x640x480"
    yield Case(name, 12, partial(ops.bilateral_slice, *pair), peers, close)

    peer = "`grid_sample` + product"
    inputs = slice_inputs(1, 1080, 1920, device)
    peers = {peer: partial(reference.bilateral_slice_apply, *inputs)}
    ours: Work = partial(ops.bilateral_slice_apply, *inputs)
    yield Case("`bilateral_slice_apply`, 1080p", 40, ours, peers, close)

    inputs = [x.requires_grad_() for x in slice_inputs(4, 512, 512, device)]
    grad = torch.randn_like(inputs[2])
    peers = {peer: with_backward(partial(reference.bilateral_slice_apply, *inputs), inputs, grad)}
    ours = with_backward(partial(ops.bilateral_slice_apply, *inputs), inputs, grad)
    yield Case("`bilateral_slice_apply` with backward, 4x512x512", 15, ours, peers, close)


def convolutions(device: str) -> Iterator[Case]:
    shapes = [(1, 256, 32, 256, 3, 1), (4, 128, 16, 128, 5, 2), (4, 128, 16, 256, 5, 2)]
    cases = [(shape, padding, 1) for shape in shapes for padding in ("SAME", "VALID")]
    for shape, padding, dilation in [*cases, (shapes[0], "SAME", 2)]:
        batch, inputs, size, outputs, kernel, stride = shape
        images = torch.randn(size, size, inputs, batch, device=device)
        weights = torch.randn(kernel, kernel, inputs, outputs, device=device)
        pad = kernel // 2 * dilation if padding == "SAME" else 0
        layouts = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
        peers: dict[str, Work] = {}
        for name, layout in layouts.items():
            x, w = (
                t.permute(3, 2, 0, 1).contiguous(memory_format=layout) for t in (images, weights)
            )
            peers[f"`conv2d`, {name}"] = partial(F.conv2d, x, w, None, stride, pad, dilation)
        yield Case(
            f"`conv2d_hwcn` {shape}, {padding}" + ", dilation 2" * (dilation == 2),
            1 / 1.05,
            partial(ops.conv2d_hwcn, images, weights, stride, padding, dilation),
            peers,
            lambda ours, theirs: close(ours, theirs.permute(2, 3, 1, 0), 5e-3),
        )
