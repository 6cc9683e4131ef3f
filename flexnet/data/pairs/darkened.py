"""Low-light pairs from well-exposed photos alone, which a simulated camera takes in the dark."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw

from ..._files import content_hash
from ..._terminal import track
from ...errors import InputError
from ...formats.images.color import in_space
from ...formats.images.files import read_image, write_image
from ...formats.images.image import Image, at_depth
from ...formats.table import format_of
from .camera import Camera, log_uniform, saturated
from .layouts import Pair
from .lights import KINDS
from .module import ImagePairs
from .settings import PairSettings

_VERSION, _SIDE = 4, 224  # the former is part of the cache key
# Public domain or CC0, and part of scikit-image.
_BUILT_IN = "astronaut", "coffee", "chelsea", "rocket", "camera", "brick", "text"
_GENERATED_SHARE, _BRIGHT_SHARE, _LIT_SHARE, _QUIET_SHARE = 0.25, 0.05, 0.25, 0.15
_LIT_BRIGHTNESS = 0.5  # of a lit part in the target, unless it is brighter in the input


def _crop(photo: PIL.Image.Image, random: np.random.Generator) -> PIL.Image.Image:
    side = min(photo.size) * log_uniform(random, min(1, max(0.15, _SIDE / min(photo.size))), 1)
    left, top = (random.uniform(0, length - side) for length in photo.size)
    box = left, top, left + side, top + side
    return photo.resize((_SIDE, _SIDE), PIL.Image.Resampling.LANCZOS, box, reducing_gap=3)


def _clutter(photos: Sequence[PIL.Image.Image], random: np.random.Generator) -> PIL.Image.Image:
    """Overlapping shapes of every size, which have the edges and plain faces of made things."""
    picture = _crop(photos[int(random.integers(len(photos)))], random).resize(
        (2 * _SIDE, 2 * _SIDE)
    )
    draw, vivid = PIL.ImageDraw.Draw(picture), random.uniform(0.1, 0.8)
    for size in sorted(_SIDE / random.uniform(0.8, 9, random.integers(10, 300)) ** 2, reverse=True):
        color = random.uniform(0.05, 1) * (1 - vivid * random.random() * random.random(3))
        fill, centre = tuple((255 * color).astype(int).tolist()), random.uniform(0, 2 * _SIDE, 2)
        if random.random() < 0.25:
            draw.circle(centre.tolist(), size / 2, fill)
            continue
        angle = random.choice([0, random.uniform(0, np.pi)]) + np.pi / 2 * random.integers(2)
        along = size * np.array([np.cos(angle), np.sin(angle)]) * random.uniform(1, 3)
        ends = [*(centre - along), *(centre + along)]
        draw.line(ends, fill, width=1 + int(size * log_uniform(random, 0.05, 1.5)))
    return picture.reduce(2)


def _light_of(scene: PIL.Image.Image, camera: Camera, random: np.random.Generator) -> np.ndarray:
    values = np.asarray(scene, np.float32) / 255
    # With so few photos, a network would overfit their colours and their light.
    values = saturated(values[..., random.permutation(3)], random.uniform(0.5, 1.2))
    shade = PIL.Image.fromarray(random.normal(0, random.uniform(0, 0.6), (3, 3)).astype(np.float32))
    shade = shade.resize(scene.size, PIL.Image.Resampling.BICUBIC)
    tint = random.normal(0, 0.05, 3).astype(np.float32)
    return camera.light(values) * np.exp(np.asarray(shade)[..., None] + tint)


def _with_lit_part(
    light: np.ndarray,
    dimming: float,
    outside: np.ndarray,
    camera: Camera,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The light of the input and of the target, in which the lit part is only a little brighter."""
    mask, shows_outside = random.choice(list(KINDS.values()))(len(light), random)  # type: ignore[arg-type]
    lit = outside if shows_outside else light
    strength = max(2 * dimming, min(8, camera.exposure_for(lit, random.uniform(0.25, 0.75))))
    kept = max(strength, min(8, camera.exposure_for(lit, _LIT_BRIGHTNESS)))
    if shows_outside:
        dark, target = (1 - mask) * dimming * light, (1 - mask) * light
        return dark + mask * strength * lit, target + mask * kept * lit
    falling = dimming + mask * (strength - dimming)
    share = np.log(falling / dimming) / np.log(strength / dimming)
    return light * falling, light * np.maximum(max(kept, 1) ** share, falling)


def darkened_pair(
    scene: PIL.Image.Image, outside: PIL.Image.Image, random: np.random.Generator
) -> list[np.ndarray]:
    """The input and the target. Some have a lit part, which may show the scene `outside`.

    Some have little noise and 16 bits, so that darkness alone does not call for denoising.
    """
    camera, has_lit_part = Camera.drawn(random), random.random() < _LIT_SHARE
    light = _light_of(scene, camera, random)
    light *= min(8, camera.exposure_for(light, random.uniform(0.27, 0.5 if has_lit_part else 0.62)))
    is_quiet = random.random() < _QUIET_SHARE
    level = log_uniform(random, 0.004 if is_quiet else 0.015, 0.15 if has_lit_part else 0.25)
    dimming = min(1, camera.exposure_for(light, level))
    dark = light * dimming
    if has_lit_part:
        beyond = _light_of(outside, camera, random)
        dark, light = _with_lit_part(light, dimming, beyond, camera, random)
    target = (255 * camera.values(light)).round().astype(np.uint8)
    if not has_lit_part and random.random() < _BRIGHT_SHARE:
        return [target, target]
    if is_quiet:
        camera = camera.quieter(min(1, 10 * level) * log_uniform(random, 0.01, 0.5))
    return [camera.in_the_dark(dark, random, np.uint16 if is_quiet else np.uint8), target]


@dataclass(frozen=True)
class DarkenedSettings(PairSettings):
    """configs/data/darkened.yaml explains each."""

    pairs: int = 2500
    held_out: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds:
            raise InputError("data.folds would put one photo on both sides. Use data.held_out.")


class DarkenedPhotos(ImagePairs):
    """`root` holds well-exposed photos. The pairs are written to the cache."""

    settings: DarkenedSettings
    settings_type = DarkenedSettings
    _holds_pairs = False

    def _paths(self) -> list[Path]:
        return sorted(p for p in self.folder.rglob("*") if p.is_file() and format_of("image", p))

    def fit_to_new_root(self) -> None:
        """A folder without the held-out photos is one of real pairs, to be scored as they are."""
        names = {name for names in self.settings.held_out.values() for name in names}
        self._holds_pairs = not names or not names <= {path.stem for path in self._paths()}

    def _sources(self) -> dict[str, list[Path]]:
        paths, splits = self._paths(), {}
        for split, names in self.settings.held_out.items():
            if missing := sorted(set(names) - {path.stem for path in paths}):
                raise InputError(f"data.held_out.{split}: {self.folder} has no photo {missing[0]}.")
            splits[split] = [path for path in paths if path.stem in names]
        left = [path for path in paths if not any(path in each for each in splits.values())]
        return {"train": left} | {split: each for split, each in splits.items() if each}

    @staticmethod
    def _photos(paths: list[Path], split: str) -> list[PIL.Image.Image]:
        import skimage

        pixels = [in_space(each.data, each.icc_profile, None) for each in map(read_image, paths)]
        pixels += [getattr(skimage.data, name)() for name in _BUILT_IN if split == "train"]
        return [
            PIL.Image.fromarray(at_depth(each, np.dtype(np.uint8))).convert("RGB")
            for each in pixels
        ]

    def _pairs(self, split: str, paths: list[Path]) -> list[Pair]:
        key = repr([_VERSION, split, [content_hash(path, self.cache) for path in paths]])
        folder = self.cache / "darkened" / hashlib.sha256(key.encode()).hexdigest()[:32]
        photos = functools.cache(lambda: self._photos(paths, split))
        count = self.settings.pairs if split == "train" else 8 * len(paths)
        pairs = [
            Pair(f"{split}/{n}", folder / f"{n}_dark.png", folder / f"{n}.png")
            for n in range(count)
        ]
        for number, pair in track(
            [(n, p) for n, p in enumerate(pairs) if not p.target.exists()], "Darkening"
        ):
            random = np.random.default_rng([number, split == "train"])
            if split == "train" and random.random() < _GENERATED_SHARE:
                scene = _clutter(photos(), random)
            else:
                scene = _crop(photos()[number % len(photos())], random)
            outside = _crop(photos()[int(random.integers(len(photos())))], random)
            sides = darkened_pair(scene, outside, random)
            for path, pixels in zip((pair.input, pair.target), sides, strict=True):
                write_image(path, Image(pixels))
        return pairs

    def files(self) -> dict[str, list[Pair]]:
        if self._holds_pairs:
            return super().files()
        return {split: self._pairs(split, paths) for split, paths in self._sources().items()}

    def _leave_out_misaligned(self, pairs: list[Pair], path_of: dict[Pair, Path]) -> list[Pair]:
        return pairs  # they line up as they are made, however little the darkest show
