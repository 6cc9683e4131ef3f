"""Exports a photo model to ONNX, with standard operators only."""

import functools
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional as F

from ..._files import PathLike, write_bytes
from ...models.hdrnet import HDRNet
from ...models.low_light import LowLightNet
from ...models.protocols import Plan, Sliced
from ...models.thumbnails import thumbnail_of
from ...store.checkpoint import Checkpoint
from .onnx_graphs import BandBuilder, exported, picture_named


def _cell_positions(count: int, first: Any, length: Any, cells: int) -> Tensor:
    return ((torch.arange(count) + 0.5 + first) * cells / length - 0.5).clamp(0, cells - 1)


def _sliced(grid: Tensor, guide: Tensor, planes: Tensor, top: Any, height: Any) -> Tensor:
    """`bilateral_slice_apply` for the rows (B, 3, h, W) from `top` on, of a photo of that `height`.

    It samples the grid's layers, stacked into one image, twice. Runtimes often lack 3-D sampling.
    """
    rows, columns, depth = grid.shape[1:4]
    layers = grid.flatten(4).permute(0, 4, 3, 1, 2).flatten(2, 3)
    z = (guide * depth - 0.5).clamp(0, depth - 1)
    x = _cell_positions(guide.shape[2], 0, guide.shape[2], columns) * (2 / (columns - 1)) - 1
    y = _cell_positions(guide.shape[1], top, height, rows)[:, None]

    def applied(layer: Tensor) -> Tensor:
        down = (layer * rows + y) * (2 / (depth * rows - 1)) - 1
        where = torch.stack([x.expand_as(down), down], dim=3)
        matrices = F.grid_sample(layers, where, padding_mode="border", align_corners=True)
        red, green, blue = (matrices[:, c::4] * planes[:, c : c + 1] for c in range(3))
        return red + green + blue + matrices[:, 3::4]

    near = z.floor()
    low, high = applied(near), applied((near + 1).clamp(max=depth - 1))
    return low + (z - near)[:, None] * (high - low)


def _slice_apply(grid: Tensor, guide: Tensor, pixels: Tensor) -> Tensor:
    return _sliced(grid, guide, pixels.permute(0, 3, 1, 2), 0, guide.shape[1]).permute(0, 2, 3, 1)


def _plan(model: Any, image: Tensor, *brightness: Tensor) -> Any:
    return model.plan(thumbnail_of(image, model.thumbnail_size), *brightness)


def _whole(model: Any, image: Tensor, *brightness: Tensor) -> Tensor:
    """For a network of the user's own, in which a pixel's effect may reach any distance."""
    if not isinstance(model, Sliced):
        return model(image)
    plan = [_plan(model, image, *brightness)] if brightness else []
    return model.render(image, None, _slice_apply, *plan)


def _banded(build: BandBuilder, model: HDRNet, told: list[str]) -> str:
    """`HDRNet.render`, with no more than a few arrays of the photo's size."""

    def parts(image: Tensor, *brightness: Tensor) -> list[Tensor]:
        return [part for part in _plan(model, image, *brightness) if part is not None]

    def toned(band: Tensor, *plan: Tensor) -> Tensor:
        return model.toned(band, Plan(*plan))

    def sliced(band: Tensor, grid: Tensor, units: Tensor, bias: Tensor, *place: Tensor) -> Tensor:
        hidden = (units[:, :3] @ band.flatten(2) + units[:, 3:4]).relu()
        guide = (units[:, 4:].T @ hidden + bias).view_as(band[:, 0])
        return _sliced(grid, guide.sigmoid() if guides[0].sigmoid else guide, band, *place)

    guides: Any = model.guides
    numbers = [torch.rand(1) for _ in told]
    example = parts(torch.rand(1, 3, 8, 8), *numbers)
    plan = build.call(exported(model, parts, *numbers), "input", *told)
    toning = exported(model, toned, *example)
    slicing = exported(
        model, sliced, example[0][0], *guides[0].units(), torch.rand(1), torch.rand(1)
    )

    def level_of(picture: str, level: int, is_toned: bool) -> str:
        units = [build.constant(each.numpy()) for each in guides[level].units()]
        grid, height = build.op("Gather", plan[0], level), build.size(picture, 2)

        def work(band: str, top: str) -> str:
            place = [build.op("Cast", each, to=onnx.TensorProto.FLOAT) for each in (top, height)]
            band = band if is_toned else build.call(toning, band, *plan)[0]
            return build.call(slicing, band, grid, *units, *place)[0]

        return build.in_bands(picture, work, 0 if is_toned else model.reach)

    def resized(picture: str, shape: str) -> str:
        return build.op("Resize", picture, "", "", shape, mode="linear")

    def pyramid(picture: str, level: int) -> str:
        own, shape = level_of(picture, level, True), build.op("Shape", picture)
        if level + 1 == len(guides):
            return own
        half = build.op("Div", build.op("Add", shape, [0, 0, 1, 1]), [1, 1, 2, 2])
        return build.op("Add", own, resized(pyramid(resized(picture, half), level + 1), shape))

    if len(guides) == 1:
        return level_of("input", 0, False)
    return pyramid(
        build.in_bands("input", lambda band, _: build.call(toning, band, *plan)[0], model.reach), 0
    )


@torch.no_grad()
def export_onnx(checkpoint: Checkpoint, path: PathLike) -> None:
    """One input and one output, both (1, 3, H, W) float32 in 0..1, in the model's colour space.

    A model that takes a brightness has that as a second, optional input, of shape (1).
    """
    model: Any = checkpoint.expect("enhancement").build_model().eval()
    build, told = BandBuilder(), ["brightness"] if getattr(model, "takes_brightness", False) else []
    if type(model) in (HDRNet, LowLightNet):
        result = _banded(build, model, told)
    else:
        whole = exported(model, functools.partial(_whole, model), *(torch.rand(1) for _ in told))
        (result,) = build.call(whole, "input", *told)
    inputs = [picture_named("input")]
    for name in told:  # an input with a stored value may be left out
        inputs.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]))
        build.weights.append(onnx.numpy_helper.from_array(np.zeros(1, np.float32), name))
    clipped = build.op("Clip", result, np.float32(0), np.float32(1))
    graph = build.model(clipped, inputs, picture_named("output"))
    profile = checkpoint.preprocessing["icc_profile"]
    onnx.helper.set_model_props(
        graph, {"icc_profile": profile} if profile else {"color_space": "sRGB"}
    )
    write_bytes(path, graph.SerializeToString())
