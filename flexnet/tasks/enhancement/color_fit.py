"""Closed-form colour fits to training pairs. A photo enters them as sums over its pixels."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.pairs.samples import cached_sides, whole_thumbnail
from ...formats.images.image import as_floats
from ...models.looks import FEATURES, TERMS, feature_map, no_bounds
from ...ops.reference.bilateral import apply_look, cubic_terms, tone_curve

_MOST_PHOTOS, _MOST_PIXELS, _FOLDS = 200, 400_000, 8
_RIDGES = 1e-1, 1e-2, 1e-3, 1e-4  # of the features that follow the photo
_LEAST_HELP = 1.0  # in dB over no change, below which a rough fit is left out
_CUBIC_RIDGE = 1e-8  # which keeps colours that no pair shows from running wild
_LEAST_GAIN = 0.2  # in dB on unseen photos, for which a fit may be less plain
_BINS, _EXPLAINED = 24, 33  # the latter in dB


class Photo(NamedTuple):
    thumbnail: Tensor  # (3, S, S)
    before: Tensor  # (N, 3), float64
    after: Tensor


def sampled_photos(paths: list[Path], thumbnail_size: int) -> list[Photo]:
    paths, photos = paths[:: math.ceil(len(paths) / _MOST_PHOTOS)], []
    for path in paths:
        sides = [side.reshape(-1, 3) for side in cached_sides(path)]
        rows = np.random.default_rng(0).permutation(len(sides[0]))[: _MOST_PIXELS // len(paths)]
        before, after = (torch.from_numpy(as_floats(side[rows])).double() for side in sides)
        photos.append(Photo(whole_thumbnail(path, thumbnail_size)[0].double(), before, after))
    return photos


def _mapped(colors: Tensor, cubic: Tensor) -> Tensor:
    return apply_look(colors[None, None], cubic[None])[0, 0]


class _Problem:
    """Least squares for photos that have passed tone curves of the `gains` (photos)."""

    def __init__(self, photos: list[Photo], gains: Tensor) -> None:
        self.colors = [tone_curve(p.before, gain) for p, gain in zip(photos, gains, strict=True)]
        self.targets = [photo.after for photo in photos]
        thumbnails = torch.stack([photo.thumbnail for photo in photos])
        self.maps = feature_map(tone_curve(thumbnails, gains[:, None, None, None]))
        self.reweigh(None)

    def reweigh(self, weights: Tensor | None) -> None:
        """Given a fit, leaves out what it clips as the target does, and evens out the photos."""
        grams, sums = [], []
        for colors, target, features in zip(self.colors, self.targets, self.maps, strict=True):
            terms, counts = cubic_terms(colors), torch.ones_like(target) / len(target)
            if weights is not None:
                fitted = terms @ (weights @ features).T
                counts *= ~(((target == 0) & (fitted < 0)) | ((target == 1) & (fitted > 1)))
                counts /= (fitted.clamp(0, 1) - target).square().mean() + 1e-3
            weighted = counts.T[:, None] * terms.T  # (3, TERMS, N)
            grams.append(features @ (weighted @ terms) @ features.T)
            sums.append((features @ weighted @ (target - colors).T[..., None])[..., 0])
        self.grams, self.sums = torch.stack(grams), torch.stack(sums)

    def solved(self, ridge: float | None, chosen: Tensor | slice = slice(None)) -> Tensor:
        """(3, FEATURES), as a change from the identity. With no `ridge`, a plain cubic."""
        size = FEATURES if ridge else TERMS
        gram, sums = self.grams[chosen].mean(0)[:, :size, :size], self.sums[chosen].mean(0)
        penalties = gram.new_full((size,), ridge or 0)
        penalties[:TERMS] = max(_CUBIC_RIDGE, 0.01 * (ridge or 0))
        scale = gram[:, :1, :1].clamp(min=1e-6)
        weights = torch.eye(4, FEATURES, dtype=gram.dtype)[1:].clone()
        weights[:, :size] += torch.linalg.solve(gram + scale * penalties.diag(), sums[:, :size])
        return weights

    def refined(self, ridge: float | None) -> Tensor:
        for _ in range(2):
            self.reweigh(self.solved(ridge))
        return self.solved(ridge)

    def errors(self, weights: Tensor, photo: int) -> Tensor:
        return self.targets[photo] - _mapped(self.colors[photo], weights @ self.maps[photo])

    def unseen_psnr(self, ridge: float | None) -> float:
        folds, scores = torch.arange(len(self.colors)) % _FOLDS, []
        for fold in folds.unique():
            weights = self.solved(ridge, folds != fold)
            for photo in (folds == fold).nonzero()[:, 0].tolist():
                scores.append(_psnr(self.errors(weights, photo)))
        return float(np.mean(scores))

    def best_global_psnr(self, weights: Tensor) -> float:
        """What any map of colours alone would score here: the fit, plus a table of its errors."""
        errors = [self.errors(weights, photo) for photo in range(len(self.colors))]
        steps = torch.tensor([1, _BINS, _BINS**2])
        cells = [((c * _BINS).long().clamp(0, _BINS - 1) * steps).sum(1) for c in self.colors]
        every = torch.cat(cells)
        table = errors[0].new_zeros(_BINS**3, 3).index_add_(0, every, torch.cat(errors))
        table /= every.bincount(minlength=_BINS**3).clamp(min=1)[:, None]
        return float(np.mean([_psnr(e - table[c]) for e, c in zip(errors, cells, strict=True)]))


def _psnr(errors: Tensor) -> float:
    return -10 * math.log10(float(errors.square().mean()) + 1e-10)


def global_cubic(photos: list[Photo]) -> Tensor:
    """(3, TERMS): the same map for every photo."""
    return _Problem(photos, torch.ones(len(photos))).refined(None)[:, :TERMS]


class Fit(NamedTuple):
    weights: Tensor  # (3, FEATURES)
    bounds: Tensor  # see `Look`
    follows_exposure: bool  # whether the calibrated tone curve goes before it
    best_global_psnr: float


def fitted_look(photos: list[Photo], usual_gain: Callable[[Tensor], Tensor]) -> Fit:
    """The plainest fit that does clearly best on photos that it has not seen."""
    gains = usual_gain(torch.stack([photo.thumbnail for photo in photos]))
    plain, toned = _Problem(photos, torch.ones_like(gains)), _Problem(photos, gains)
    best, problem, ridge = plain.unseen_psnr(None) if len(photos) > 1 else math.inf, plain, None
    least_gain = _LEAST_GAIN + 2 / len(photos)  # few photos make a poor judge
    for strength in (None, *_RIDGES) if len(photos) > 1 else ():
        for each in (plain, toned):
            if (score := each.unseen_psnr(strength)) > best + least_gain:
                best, problem, ridge = score - least_gain, each, strength
    unchanged = np.mean([_psnr(photo.after - photo.before) for photo in photos])
    if len(photos) >= _FOLDS and best < min(_EXPLAINED, unchanged + _LEAST_HELP):
        # The look is local. A fit would only add errors of its own, for the grid to undo.
        weights, problem = torch.eye(4, FEATURES, dtype=torch.float64)[1:], plain
    else:
        weights = problem.refined(ridge)
    # Only a fit that explains the look can be trusted beyond the photos that it saw.
    bounds = torch.stack(list(problem.maps.aminmax(dim=0))) if best < _EXPLAINED else no_bounds()
    return Fit(weights, bounds, problem is toned, problem.best_global_psnr(weights))
