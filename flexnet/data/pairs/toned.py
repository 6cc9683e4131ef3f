"""Built-in pairs: a local tone operator applied to freely licensed photos from scikit-image."""

from pathlib import Path

import numpy as np

from ...formats.images.files import write_image
from ...formats.images.image import Image
from .module import ImagePairs

# All public domain or CC0. No photo is in two splits.
_PHOTOS = {
    "train": (("astronaut", "rocket", "retina", "immunohistochemistry"), 16),
    "val": (("chelsea",), 4),
    "test": (("coffee",), 4),
}


def lifted(pixels: np.ndarray, surroundings: np.ndarray) -> np.ndarray:
    """Brightens `pixels` (H, W, 3) by how dark their `surroundings` (H, W, 1) are."""
    gain = (0.6 / (surroundings + 0.04)) ** 0.8
    bright = gain * pixels / (1 + (gain - 1) * pixels)
    return (bright + 0.15 * (bright - bright.mean(2, keepdims=True))).clip(0, 1)


def lift_shadows(pixels: np.ndarray) -> np.ndarray:
    """Brightens each region by how dark its surroundings are. (H, W, 3) in 0..1."""
    import skimage

    surroundings = skimage.filters.gaussian(pixels.mean(2), sigma=0.05 * max(pixels.shape))
    return lifted(pixels, surroundings[..., None])


def badly_lit(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A 300 x 200 crop of `photo`, underexposed and unevenly lit."""
    import skimage

    width = int(min(photo.shape[1], 1.5 * photo.shape[0]) * random.uniform(0.6, 1))
    top, left = (
        random.integers(n + 1) for n in np.subtract(photo.shape[:2], (width * 2 // 3, width))
    )
    crop = skimage.transform.resize(
        photo[top : top + width * 2 // 3, left : left + width], (200, 300)
    )
    light = skimage.transform.resize(
        random.uniform(0.15, 1, (2, 3)), (200, 300), order=3, mode="edge"
    )
    return (crop * light[..., None] * random.uniform(0.4, 1) * random.uniform(0.9, 1, 3)).clip(0, 1)


def _is_whole(png: Path) -> bool:
    return png.exists() and png.read_bytes()[-8:-4] == b"IEND"


class TonedPhotos(ImagePairs):
    """Writes its pairs to the cache as PNG files, unless `root` names other pairs."""

    demo_of = "image_pairs"

    @property
    def folder(self) -> Path:
        if self.settings.root is not None:
            return super().folder
        folder = self.cache / "toned-1"
        for split, (names, crops) in _PHOTOS.items():
            for name in names:
                paths = [folder / split / "target" / f"{name}_{n:02}.png" for n in range(crops)]
                inputs = [folder / split / "input" / path.name for path in paths]
                if not all(map(_is_whole, paths + inputs)):
                    self._write_pairs(name, paths)
        return folder

    @staticmethod
    def _write_pairs(name: str, targets: list[Path]) -> None:
        import skimage

        photo = getattr(skimage.data, name)()
        random = np.random.default_rng(photo.shape)
        for target in targets:
            before = skimage.util.img_as_ubyte(badly_lit(photo, random))
            write_image(target.parent.parent / "input" / target.name, Image(before))
            write_image(target, Image(skimage.util.img_as_ubyte(lift_shadows(before / 255))))
