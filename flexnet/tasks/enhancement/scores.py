"""Scores enhanced photos, over every pixel."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ..._terminal import track
from ...data.pairs.layouts import Pair
from ...data.pairs.samples import read_pair
from ...formats.images.color import in_space
from ...formats.images.image import as_floats, bands
from ...models import HDRNet
from ...models.looks import TERMS
from ...report.evaluation import Evaluation, worst
from ...training import ranks
from .enhancer import PhotoEnhancer
from .examples import PhotoExample

_BEST_PSNR = 100  # stands for the infinity of equal images
_SSIM_WINDOW = 7
_RIVALS = {
    "untold_": "The model, not told the brightness",
    "fit_": "A global colour fit to the training pairs",
    "input_": "The unchanged input",
}


def mean_in_srgb(image: np.ndarray, profile: bytes | None) -> float:
    values = in_space(image, profile, None)
    return float(values.mean()) / np.iinfo(values.dtype).max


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


def _fitted(enhancer: PhotoEnhancer) -> PhotoEnhancer | None:
    """One that applies the cubic that was fitted to the training pairs, and nothing else."""
    if enhancer.spec.color_fit is None:
        return None
    model: Any = HDRNet(grid_size=4, thumbnail_size=8, auto_exposure=False, color_fit=True)
    model.look.weights[:, :TERMS] = torch.tensor(enhancer.spec.color_fit)
    settings = asdict(enhancer.settings) | {"strength": 1.0}
    return PhotoEnhancer(model.to(enhancer.device), enhancer.spec, **settings)


def score_photos(enhancer: PhotoEnhancer, pairs: list[Pair], quick: bool = False) -> Evaluation:
    """In the model's colour space, at the input's depth. `quick` leaves out all but the PSNR.

    A model that takes a brightness is told each target's, unless its light is set otherwise.
    """
    is_free = enhancer.settings.brightness is None and not enhancer.settings.exposure
    is_told = enhancer.settings.brightness == "target" or (is_free and enhancer.takes_brightness)
    enhancer = enhancer.changed(brightness=None) if is_told else enhancer
    with torch.random.fork_rng(devices=[]):
        fit = None if quick else _fitted(enhancer)
    files: list[dict[str, Any]] = []
    examples: list[PhotoExample] = []
    for pair in track(ranks.own_share(pairs), "Scoring photos"):
        before, target = (
            in_space(i.data, i.icc_profile, enhancer.profile) for i in read_pair(pair)
        )
        light: dict[str, Any] = {}
        if is_told:
            light["brightness"] = np.clip(mean_in_srgb(target, enhancer.profile), 1e-3, 1 - 1e-3)
        results = {"": (after := enhancer(before, **light))}
        if not quick:
            results |= {"untold_": enhancer(before)} if is_told else {}
            results |= {"fit_": fit(before, **light)} if fit else {}
            results["input_"] = before
        row: dict[str, Any] = {"file": pair.name}
        for prefix, result in results.items():
            scores = _scores(result, target, enhancer.profile, quick)
            row |= {prefix + key: value for key, value in scores.items()}
        files.append(row)
        example = PhotoExample(pair.name, row["psnr"], {})
        examples = worst([*examples, example])
        if any(example is kept for kept in examples):
            example.draw(enhancer, {"input": before, "output": after, "target": target})
    files = sorted(ranks.gathered(files), key=lambda row: row["file"])
    means = {key: float(np.mean([row[key] for row in files])) for key in list(files[0])[1:]}
    protocol: dict[str, Any] = {
        "resolution": "every original pixel",
        "strength": enhancer.settings.strength,
    }
    if is_told or not is_free:
        protocol["brightness"] = "each target's own" if is_told else enhancer.settings.brightness
        protocol["exposure"] = enhancer.settings.exposure
    rivals = {prefix: title for prefix, title in _RIVALS.items() if f"{prefix}psnr" in means}
    title = "The model, told each target's brightness" if is_told else Evaluation.title
    examples = worst(ranks.gathered(examples))
    return Evaluation(means, files, protocol, examples, rivals=rivals, title=title)
