"""What a report shows of one pair."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.nn import functional as F

from ...formats.images.color import in_space
from ...formats.images.image import as_floats, at_depth
from ...models.protocols import Guided
from ...report.evaluation import Example
from .enhancer import PhotoEnhancer

_WIDTH, _CROP = 720, 200


def _telling_places(output: np.ndarray, target: np.ndarray, step: int) -> dict[str, list[int]]:
    """The top left corners of two crops, from pictures of every `step`-th pixel."""
    ours, wanted = (torch.from_numpy(as_floats(side)) for side in (output, target))
    grey = wanted.mean(2)
    detail = (grey - grey.roll(1, 0)).abs() + (grey - grey.roll(1, 1)).abs()
    window, places = [max(1, min(_CROP // step, length)) for length in grey.shape], {}
    errors = (ours - wanted).square().mean(2)
    for title, values in {"Largest error": errors, "Most detail": detail}.items():
        means = F.avg_pool2d(values[None], window, stride=8)[0]
        places[title] = [8 * step * int(at) for at in divmod(int(means.argmax()), means.shape[1])]
    return places


@dataclass
class PhotoExample(Example):
    pictures: dict[str, np.ndarray]  # input, output, target and guide, as small uint8 (H, W, 3)
    details: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    def images(self) -> dict[str, np.ndarray]:
        return self.pictures

    def before_and_after(self) -> tuple[np.ndarray, np.ndarray]:
        return self.pictures["input"], self.pictures["output"]

    def crops(self) -> dict[str, dict[str, np.ndarray]]:
        return self.details

    @torch.no_grad()
    def draw(self, enhancer: PhotoEnhancer, images: dict[str, np.ndarray]) -> None:
        """From "input", "output" and "target", in the model's colour space."""

        def shown(part: tuple[slice, slice]) -> dict[str, np.ndarray]:
            return {
                name: at_depth(in_space(image[part].copy(), enhancer.profile, None), np.uint8)
                for name, image in images.items()
            }

        step = math.ceil(max(images["input"].shape[:2]) / _WIDTH)
        self.pictures = small = shown(np.s_[::step, ::step])
        for title, (y, x) in _telling_places(small["output"], small["target"], step).items():
            self.details[title] = shown(np.s_[y : y + _CROP, x : x + _CROP])
        if isinstance(enhancer.model, Guided):
            pixels = torch.from_numpy(as_floats(images["input"][::step, ::step]))
            guide = enhancer.model.guide_map(pixels.to(enhancer.device).permute(2, 0, 1)[None])
            levels = (255 * guide[0, ..., None].float()).round().byte()
            self.pictures["guide"] = levels.repeat(1, 1, 3).cpu().numpy()
