"""Exports a photo model to ONNX, with standard operators only."""

import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..._files import PathLike, write_bytes
from ...models.protocols import Sliced
from ...models.thumbnails import thumbnail_of
from ...store.checkpoint import Checkpoint


def _cell_positions(pixels: int, cells: int, like: Tensor) -> Tensor:
    steps = torch.arange(pixels, dtype=like.dtype, device=like.device)
    return ((steps + 0.5) * cells / pixels - 0.5).clamp(0, cells - 1)


def slice_apply_2d(grid: Tensor, guide: Tensor, pixels: Tensor) -> Tensor:
    """`bilateral_slice_apply` as two 2-D samplings of the grid's layers, stacked into one image.

    Runtimes that have GridSample often lack its 3-D form.
    """
    rows, columns, depth = grid.shape[1:4]
    layers = grid.flatten(4).permute(0, 4, 3, 1, 2).flatten(2, 3)
    z = (guide * depth - 0.5).clamp(0, depth - 1)
    x = _cell_positions(guide.shape[2], columns, guide) * (2 / (columns - 1)) - 1
    y = _cell_positions(guide.shape[1], rows, guide)[:, None]

    def sampled(layer: Tensor) -> Tensor:
        down = (layer * rows + y) * (2 / (depth * rows - 1)) - 1
        where = torch.stack([x.expand_as(down), down], dim=3)
        return F.grid_sample(layers, where, padding_mode="border", align_corners=True)

    near = z.floor()
    low, high = sampled(near), sampled((near + 1).clamp(max=depth - 1))
    matrices = (low + (z - near)[:, None] * (high - low)).unflatten(1, (3, 4))
    planes = pixels.permute(0, 3, 1, 2)[:, None]
    return ((matrices[:, :, :3] * planes).sum(2) + matrices[:, :, 3]).permute(0, 2, 3, 1)


class _Standard(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.is_sliced = model, isinstance(model, Sliced)

    def forward(self, image: Tensor, brightness: Tensor | None = None) -> Tensor:
        if brightness is not None:
            plan = self.model.plan(thumbnail_of(image, self.model.thumbnail_size), brightness)
            return self.model.render(image, None, slice_apply_2d, plan).clamp(0, 1)
        if self.is_sliced:
            return self.model.render(image, None, slice_apply_2d).clamp(0, 1)
        return self.model(image).clamp(0, 1)


def export_onnx(checkpoint: Checkpoint, path: PathLike) -> None:
    """One input and one output, both (1, 3, H, W) float32 in 0..1, in the model's colour space.

    A model that takes a brightness has that as a second, optional input, of shape (1).
    """
    import onnx

    model = _Standard(checkpoint.expect("enhancement").build_model()).eval()
    is_told = int(getattr(model.model, "takes_brightness", False))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # of torchvision's absence
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (torch.rand(1, 3, 300, 410), torch.rand(1))[: 1 + is_told],
            input_names=["input", "brightness"][: 1 + is_told],
            output_names=["output"],
            dynamic_shapes=({2: "height", 3: "width"}, None)[: 1 + is_told],
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:  # stack traces, with this machine's paths
        del node.metadata_props[:]
    if is_told:  # an input with a stored value may be left out
        graph.graph.initializer.append(
            onnx.numpy_helper.from_array(torch.zeros(1).numpy(), "brightness")
        )
    profile = checkpoint.preprocessing["icc_profile"]
    onnx.helper.set_model_props(
        graph, {"icc_profile": profile} if profile else {"color_space": "sRGB"}
    )
    write_bytes(path, graph.SerializeToString())
