"""Writes pairs for two local looks, from the CC0 photos: `python -m benchmarks.looks DIR`."""

import sys
from pathlib import Path

import numpy as np
import skimage
from scipy.ndimage import gaussian_filter

from flexnet.data import Image, read_image, write_image

from .timing import required_data

SPLITS = {"val": ["guitar", "path", "sumac"], "test": ["city", "dog", "house", "waves"]}


def _pyramid(picture: np.ndarray) -> list[np.ndarray]:
    levels = [picture]
    while min(levels[-1].shape) > 8:
        levels.append(gaussian_filter(levels[-1], 1, mode="nearest")[::2, ::2])
    return levels


def _doubled(level: np.ndarray, like: np.ndarray) -> np.ndarray:
    return skimage.transform.warp(
        level, np.diag([0.5, 0.5, 1]), output_shape=like.shape, mode="edge"
    )


def local_laplacian(photo: np.ndarray, boost: float = 1.0, sigma: float = 0.15) -> np.ndarray:
    """The fast filter of Aubry et al., 2014, on grey. Contrasts below `sigma` grow by `boost`."""
    grey, references = photo.mean(2), np.linspace(0, 1, 16)
    guides = _pyramid(grey)
    changes = [np.zeros_like(guide) for guide in guides]
    for reference in references:
        detail = grey - reference
        levels = _pyramid(boost * detail * np.exp(-0.5 * (detail / sigma) ** 2))
        for change, guide, fine, coarse in zip(changes, guides, levels, levels[1:], strict=False):
            share = (1 - np.abs(guide - reference) / references[1]).clip(0)
            change += share * (fine - _doubled(coarse, fine))
    total = changes.pop()
    for change in reversed(changes):
        total = change + _doubled(total, change)
    return (photo * ((grey + total + 0.01) / (grey + 0.01))[..., None]).clip(0, 1)


def main() -> None:
    looks = {"laplacian": local_laplacian, "clahe": skimage.exposure.equalize_adapthist}
    for path in sorted(required_data().glob("photos/cc0/*")):
        split = next((split for split, names in SPLITS.items() if path.stem in names), "train")
        before = read_image(path).data
        for name, look in looks.items():
            after = skimage.util.img_as_ubyte(look(before / 255))
            for side, data in (("input", before), ("target", after)):
                write_image(Path(sys.argv[1], name, split, side, path.name), Image(data))


if __name__ == "__main__":
    main()
