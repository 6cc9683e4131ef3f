"""Scores enhanced photos, over every pixel."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ... import ranks
from ..._terminal import track
from ...data.pairs.finding import Pair
from ...data.pairs.samples import read_pair
from ...formats.images.color import in_space
from ...formats.images.image import as_floats, at_depth, bands
from ...models.protocols import Guided
from ...report.evaluation import Evaluation, Example, worst
from .enhancer import PhotoEnhancer

_BEST_PSNR = 100  # stands for the infinity of equal images
_SSIM_WINDOW = 7
_EXAMPLE_WIDTH = 720


@dataclass
class PhotoExample(Example):
    pictures: dict[str, np.ndarray]  # input, output, target and guide, as small uint8 (H, W, 3)

    def images(self) -> dict[str, np.ndarray]:
        return self.pictures

    def before_and_after(self) -> tuple[np.ndarray, np.ndarray]:
        return self.pictures["input"], self.pictures["output"]


def psnr(image: np.ndarray, target: np.ndarray) -> float:
    errors = (np.square(as_floats(image[rows]) - as_floats(target[rows])) for rows in bands(image))
    mean = sum(float(squares.sum(dtype=np.float64)) for squares in errors) / image.size
    return min(-10 * math.log10(mean), _BEST_PSNR) if mean else _BEST_PSNR


def ssim(image: np.ndarray, target: np.ndarray) -> float:
    """scikit-image's, at its defaults, in overlapping bands that add up to the same mean."""
    import skimage

    if min(image.shape[:2]) < _SSIM_WINDOW:
        padding = [(0, max(0, _SSIM_WINDOW - length)) for length in image.shape[:2]] + [(0, 0)]
        image, target = (np.pad(side, padding, "edge") for side in (image, target))
    total, margin = 0.0, _SSIM_WINDOW - 1
    for rows in bands(image[margin:]):
        pair = [as_floats(side[rows.start : rows.stop + margin]) for side in (image, target)]
        mean = skimage.metrics.structural_similarity(*pair, data_range=1, channel_axis=2)
        total += float(mean) * (len(pair[0]) - margin)
    return total / (len(image) - margin)


def ciede2000(image: np.ndarray, target: np.ndarray, profile: bytes | None = None) -> float:
    import skimage

    total = 0.0
    for rows in bands(image):
        pair = [as_floats(in_space(side[rows], profile, None)) for side in (image, target)]
        total += float(skimage.color.deltaE_ciede2000(*map(skimage.color.rgb2lab, pair)).sum())
    return total / (image.size / 3)


def _scores(
    image: np.ndarray, target: np.ndarray, profile: bytes | None, quick: bool
) -> dict[str, float]:
    if quick:
        return {"psnr": psnr(image, target)}
    return {
        "psnr": psnr(image, target),
        "ssim": ssim(image, target),
        "ciede2000": ciede2000(image, target, profile),
    }


@torch.no_grad()
def _pictures(enhancer: PhotoEnhancer, images: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    step = math.ceil(max(images["input"].shape[:2]) / _EXAMPLE_WIDTH)
    small = {name: image[::step, ::step].copy() for name, image in images.items()}
    pictures = {
        n: at_depth(in_space(v, enhancer.profile, None), np.uint8) for n, v in small.items()
    }
    if isinstance(enhancer.model, Guided):
        pixels = torch.from_numpy(as_floats(small["input"])).to(enhancer.device)
        guide = enhancer.model.guide_map(pixels.permute(2, 0, 1)[None])[0, ..., None].float()
        pictures["guide"] = (255 * guide).round().byte().repeat(1, 1, 3).cpu().numpy()
    return pictures


def score_photos(enhancer: PhotoEnhancer, pairs: list[Pair], quick: bool = False) -> Evaluation:
    """In the model's colour space, at the input's depth. `quick` leaves out all but the PSNR."""
    files: list[dict[str, Any]] = []
    examples: list[PhotoExample] = []
    for pair in track(ranks.own_share(pairs), "Scoring photos"):
        before, target = (
            in_space(i.data, i.icc_profile, enhancer.profile) for i in read_pair(pair)
        )
        after = enhancer(before)
        unchanged = {} if quick else _scores(before, target, enhancer.profile, quick)
        scores = _scores(after, target, enhancer.profile, quick)
        files.append(
            {"file": pair.name, **scores, **{f"input_{k}": v for k, v in unchanged.items()}}
        )
        example = PhotoExample(pair.name, scores["psnr"], {})
        examples = worst([*examples, example])
        if any(example is kept for kept in examples):
            example.pictures = _pictures(
                enhancer, {"input": before, "output": after, "target": target}
            )
    files = sorted(ranks.gathered(files), key=lambda row: row["file"])
    means = {key: float(np.mean([row[key] for row in files])) for key in list(files[0])[1:]}
    protocol = {"resolution": "every original pixel", "strength": enhancer.strength}
    return Evaluation(means, files, protocol, worst(ranks.gathered(examples)))
