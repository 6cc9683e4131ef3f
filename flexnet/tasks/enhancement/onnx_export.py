"""Exports a photo model to ONNX, with standard operators only."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional as F

from ..._files import PathLike, write_bytes
from ...data.pairs.spec import PhotoSpec
from ...models.hdrnet import HDRNet, Slicer
from ...models.low_light import LowLightNet
from ...models.protocols import MeasuresNoise, Plan, Sliced
from ...models.thumbnails import thumbnail_of
from ...store.checkpoint import Checkpoint
from .light import Light, sample_places
from .onnx_graphs import BandBuilder, exported, picture_named

_STOPS_STEPS = [8 / 2**halvings for halvings in range(14)]  # of a bisection


def _cell_positions(count: int, first: Any, length: Any, cells: int) -> Tensor:
    return ((torch.arange(count) + 0.5 + first) * cells / length - 0.5).clamp(0, cells - 1)


def _tent(distances: Tensor) -> Tensor:
    return (1 - distances.abs()).relu()


def _sliced(grid: Tensor, guide: Tensor, planes: Tensor, top: Any, height: Any) -> Tensor:
    """`bilateral_slice_apply` for the rows (1, I, h, W) from `top` on, of a photo of that `height`.

    Rows are cut into stretches that are no longer than a cell, so each reads three of the grid's
    columns, in one small matrix product. Runtimes are many times slower at `GridSample`.
    """
    rows, columns, depth, outputs, terms = grid.shape[1:]
    count, width = guide.shape[1:]
    length = torch.sym_max(width // columns, 1)
    stretches = (width + length - 1) // length

    def cut(values: Tensor) -> Tensor:
        padded = F.pad(values, (0, stretches * length - width))
        return padded.reshape(-1, count, stretches, 1, length)

    x = _cell_positions(stretches * length, 0, width, columns).view(stretches, 1, length)
    near = x[:, :, :1].floor() + torch.arange(3)[:, None]
    y = _cell_positions(count, top, height, rows)
    # Along the depth, a value is the first layer's plus a share of each step to the next.
    steps = torch.cat([grid[0, :, :, :1], grid[0, :, :, 1:] - grid[0, :, :, :-1]], 2)
    blended = _tent(y[:, None] - torch.arange(rows)) @ steps.flatten(1)
    cells = blended.view(count, columns, -1).index_select(
        1, near.clamp(max=columns - 1).long().flatten()
    )
    starts = torch.tensor([-1e30, *range(depth - 1)])[:, None] + 0.5
    taken = (cut(guide * depth)[0] - starts).clamp(0, 1)
    shares = (taken[:, :, None] * _tent(x - near)[:, :, None]).view(count, stretches, -1, length)
    matrices = cells.view(count, stretches, 3 * depth, outputs * terms).mT @ shares
    matrices = matrices.view(count, stretches, outputs, terms, length)
    result = matrices[:, :, :, -1]
    for term in range(terms - 1):
        result = result + matrices[:, :, :, term] * cut(planes[:, term])[0]
    return result.permute(2, 0, 1, 3).reshape(1, outputs, count, -1)[..., :width]


def _slicer(top: Any, height: Any) -> Slicer:
    def apply(grid: Tensor, guide: Tensor, pixels: Tensor) -> Tensor:
        whole = guide.shape[1] if height is None else height
        return _sliced(grid, guide, pixels.permute(0, 3, 1, 2), top, whole).permute(0, 2, 3, 1)

    return apply


def _plan(model: Any, image: Tensor, *brightness: Tensor) -> Any:
    plan = model.plan(thumbnail_of(image, model.thumbnail_size), *brightness)
    return model.with_noise(plan, image) if isinstance(model, MeasuresNoise) else plan


def _whole(model: Any, image: Tensor, *brightness: Tensor) -> Tensor:
    """For a network of the user's own, in which a pixel's effect may reach any distance."""
    if not isinstance(model, Sliced):
        return model(image)
    plan = [_plan(model, image, *brightness)] if brightness else []
    return model.render(image, None, _slicer(0, None), *plan)


def _banded(build: BandBuilder, model: HDRNet, told: list[str]) -> str:
    """`HDRNet.render`, with no more than a few arrays of the photo's size."""

    def parts(image: Tensor, *brightness: Tensor) -> list[Tensor]:
        return [part for part in _plan(model, image, *brightness) if part is not None]

    def toned(band: Tensor, top: Tensor, height: Tensor, *plan: Tensor) -> Tensor:
        return model.toned(band, Plan(**dict(zip(names, plan, strict=True))), _slicer(top, height))

    def sliced(band: Tensor, grid: Tensor, units: Tensor, bias: Tensor, *place: Tensor) -> Tensor:
        hidden = F.conv2d(band, units[:, :3, None, None], units[:, 3]).relu()
        guide = F.conv2d(hidden, units[None, :, 4:, None], bias[None])[0]
        return _sliced(grid, guide.sigmoid() if guides[0].sigmoid else guide, band, *place)

    guides: Any = model.guides
    numbers = [torch.rand(1) for _ in told]
    planned = _plan(model, torch.rand(1, 3, 8, 8), *numbers)._asdict()
    example = {name: part for name, part in planned.items() if part is not None}
    names, place = list(example), (torch.rand(1), torch.rand(1))
    plan = build.call(exported(model, parts, *numbers), "input", *told)
    toning = exported(model, toned, *place, *example.values())
    slicing = exported(model, sliced, example["grids"][0], *guides[0].units(), *place)

    def place_of(picture: str, top: str) -> list[str]:
        numbers = top, build.size(picture, 2)
        return [build.op("Cast", each, to=onnx.TensorProto.FLOAT) for each in numbers]

    def toned_band(band: str, top: str) -> str:
        return build.call(toning, band, *place_of("input", top), *plan)[0]

    def level_of(picture: str, level: int) -> str:
        units = [build.constant(each.numpy()) for each in guides[level].units()]
        grid = build.op("Gather", plan[0], level)

        def work(band: str, top: str) -> str:
            return build.call(slicing, band, grid, *units, *place_of(picture, top))[0]

        if picture != "input":
            return build.in_bands(picture, work)
        return build.in_bands(
            picture, toned_band, model.reach, lambda *own: _clipped(build, work(*own))
        )

    def resized(picture: str, shape: str) -> str:
        return build.op("Resize", picture, "", "", shape, mode="linear")

    def pyramid(picture: str, level: int) -> str:
        own, shape = level_of(picture, level), build.op("Shape", picture)
        if level + 1 == len(guides):
            return own
        half = build.op("Div", build.op("Add", shape, [0, 0, 1, 1]), [1, 1, 2, 2])
        return build.op("Add", own, resized(pyramid(resized(picture, half), level + 1), shape))

    if len(guides) == 1:
        return level_of("input", 0)
    return _clipped(build, pyramid(build.in_bands("input", toned_band, model.reach), 0))


def _clipped(build: BandBuilder, picture: str) -> str:
    return build.op("Clip", picture, np.float32(0), np.float32(1))


def _at_brightness(build: BandBuilder, picture: str, profile: bytes | None) -> str:
    """The final gain by which `PhotoEnhancer` meets a brightness."""
    light = Light(profile)
    light.space, light.srgb = light.space.coarser(), light.srgb.coarser()

    def tables(image: Tensor, brightness: Tensor) -> Tensor:
        values = image[0].flatten(1)
        linear = light.space.decoded(values.index_select(1, sample_places(values.shape[1])))
        stops = torch.zeros(1)
        for step in _STOPS_STEPS:
            stops = stops + step * (brightness - light.mean_at(linear, stops)).sign()
        return light.tables(stops)

    def applied(band: Tensor, curves: Tensor) -> Tensor:
        return replace(light.space, curves=curves).decoded(band[0].flatten(1)).view_as(band)

    nothing = torch.nn.Identity()
    (curves,) = build.call(exported(nothing, tables, torch.rand(1)), picture, "brightness")
    applying = exported(nothing, applied, light.space.curves.clone())
    return build.in_bands(picture, lambda band, _: build.call(applying, band, curves)[0])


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
        result = _clipped(build, result)
    if told:
        is_told, profile = (
            build.op("Greater", "brightness", np.float32(0)),
            PhotoSpec(**checkpoint.preprocessing).profile,
        )
        result = build.where(
            is_told, functools.partial(_at_brightness, build, result, profile), result
        )
    inputs = [picture_named("input")]
    for name in told:  # an input with a stored value may be left out
        inputs.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]))
        build.weights.append(onnx.numpy_helper.from_array(np.zeros(1, np.float32), name))
    graph = build.model(result, inputs, picture_named("output"))
    stored = checkpoint.preprocessing["icc_profile"]
    onnx.helper.set_model_props(
        graph, {"icc_profile": stored} if stored else {"color_space": "sRGB"}
    )
    write_bytes(path, graph.SerializeToString())
