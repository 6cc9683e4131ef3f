"""Checks of a low-light model: `python -m benchmarks.low_light CHECKPOINT [SHEET.png]`.

Its lit scenes are synthetic, and made of the held-out photos. They scale sRGB values, where the
training pairs go through a simulated camera. The sheet shows twenty results beside their inputs.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import skimage
from scipy.ndimage import gaussian_filter

import flexnet
from flexnet.data import read_image
from flexnet.data.pairs.layouts import find_pairs
from flexnet.formats.images.image import at_depth
from flexnet.tasks.enhancement.scores import psnr

from .timing import machine, peak_memory, required_data, seconds

HELD_OUT = "city", "dog", "house", "waves"
KINDS = "screen", "beam", "lamp", "backlight"


class Scene(NamedTuple):
    pixels: np.ndarray  # uint8
    light: np.ndarray  # (H, W): 0 in the dark part, and 1 in the fully lit one


def lit_scene(kind: str, dark: np.ndarray, lit: np.ndarray, level: float, seed: int = 0) -> Scene:
    """Of two uint8 photos of one size. The dark part has that mean `level`, and some noise."""
    y, x = np.indices(dark.shape[:2]) / np.reshape(dark.shape[:2], (2, 1, 1))
    distance = np.hypot(x - 0.45, y - 0.3)
    light = {
        "screen": 1.0 * ((abs(x - 0.35) < 0.2) & (abs(y - 0.3) < 0.15)),
        "beam": np.exp(-((distance / 0.2) ** 4)),
        "lamp": 1 / (1 + (distance / 0.12) ** 3),
        "backlight": 1.0 * (np.hypot(x - 0.5, (y - 0.8) / 1.6) > 0.36),
    }[kind]
    behind = lit if kind in ("screen", "backlight") else dark
    values = (1 - light[..., None]) * dark * (255 * level / dark.mean()) + light[..., None] * behind
    noise = np.random.default_rng(seed).normal(0, 1, values.shape)
    return Scene((values + noise).round().clip(0, 255).astype(np.uint8), light)


def hall(pixels: np.ndarray) -> Scene:
    """Of `lit_parts/hall.png`."""
    screen = np.zeros(pixels.shape[:2])
    screen[40:150, 40:190] = 1
    return Scene(pixels, screen)


def clipped_and_lifted(scene: Scene, result: np.ndarray) -> tuple[float, float]:
    """The share of the lit pixels that had detail and now clip, and the dark part's mean."""
    had_detail = (scene.light > 0.5) & (scene.pixels.max(2) < 245)
    return np.mean(result.max(2)[had_detail] >= 254), result[scene.light < 0.05].mean() / 255


def halo(enhancer: Any) -> float:
    """In levels: how far a plain dark wall varies within 60 pixels of a plain bright screen."""
    pixels = np.full((400, 400, 3), 15, np.uint8)
    pixels[130:250, 120:280] = 150
    wall = enhancer(pixels).mean(2)
    return max(np.ptp(wall[190, 60:116]), np.ptp(wall[254:310, 200]))


def detail_correlation(result: np.ndarray, scene: np.ndarray) -> float:
    greys = (each.mean(2) for each in (result, scene))
    return np.corrcoef([(grey - gaussian_filter(grey, 1.5)).ravel() for grey in greys])[0, 1]


def seam(pixels: np.ndarray) -> float:
    """In levels: the mean difference between a panorama's first and last column."""
    return np.abs(pixels[:, 0] - pixels[:, -1].astype(int)).mean()


def _photo(name: str) -> np.ndarray:
    return read_image(required_data() / f"photos/cc0/{name}.png").data


def _scenes(kind: str) -> Iterator[Scene]:
    for number, name in enumerate(HELD_OUT):
        for level in (0.03, 0.08):
            yield lit_scene(kind, _photo(name), _photo(HELD_OUT[number - 1]), level, number)


def light(enhancer: Any) -> None:
    given = [hall(read_image(required_data() / "faults/lit_parts/hall.png").data)]
    for kind, scenes in ({"hall": given} | {kind: _scenes(kind) for kind in KINDS}).items():
        clipped, means = np.transpose([clipped_and_lifted(s, enhancer(s.pixels)) for s in scenes])
        print(f"{kind}: at most {clipped.max():.1%} clip; dark part at least {means.min():.2f}")
    print(f"Halo: {halo(enhancer):.1f} levels")
    targets = [pair.target for pair in find_pairs(required_data() / "lol", None, None)["test"]]
    groups = {"Held-out photos": map(_photo, HELD_OUT)}
    groups["LOL's test targets"] = (read_image(path).data for path in targets)  # type: ignore[assignment]
    for name, photos in groups.items():
        print(f"{name}, against themselves:", sorted(round(psnr(enhancer(p), p)) for p in photos))


def detail_and_color(enhancer: Any) -> None:
    deep = read_image(required_data() / "faults/deep_bits/camera.png").data
    print(f"Fine detail of deep_bits: {detail_correlation(enhancer(deep), deep):.3f}")
    found = [
        detail_correlation(enhancer(4 * p.astype(np.uint16)), p) for p in map(_photo, HELD_OUT)
    ]
    print("Of the held-out photos, in 10 of 16 bits:", np.round(found, 3))
    enhancer.enhance(sphere := read_image(required_data() / "faults/panorama/sphere.jpg"))
    print(f"The panorama's ends: {seam(sphere.data):.1f} levels apart")
    chromas = []
    for pair in find_pairs(required_data() / "lol_native", None, None)["val"]:
        before, target = (read_image(path).data for path in (pair.input, pair.target))
        sides = enhancer(before, brightness=target.mean() / 255), target
        chromas.append([np.hypot(*skimage.color.rgb2lab(side).T[1:]).mean() for side in sides])
    print("Mean chroma on lol_native/val: {:.2f}, the targets' {:.2f}".format(*np.mean(chromas, 0)))


def speed(enhancer: Any) -> None:
    photo = required_data() / "photos/seeding_16mp.jpg"
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_memory(lambda: enhancer.predict_file(photo, Path(folder) / "out.jpg"))
    dark = read_image(photo).data // 6
    taken = min(seconds(lambda: enhancer(dark)) for _ in range(5))
    print(f"16 MP: {taken:.2f} s. From file to file, {peak / 1e6:.0f} MB above the idle process")


def write_sheet(enhancer: Any, path: str) -> None:
    photos = [_photo(name) for name in ("night", "rain", "sunset", "prudential", "guitar")]
    photos += [scene.pixels for kind in KINDS for scene in list(_scenes(kind))[1:6:2]]
    photos += [read_image(p).data for p in sorted(required_data().glob("faults/[dlp]*/*.*g"))]
    sheet = PIL.Image.new("RGB", (8 * 300, 5 * 300))
    for number, pixels in enumerate(each for p in photos for each in (p, enhancer(p))):
        small = PIL.Image.fromarray(at_depth(pixels, np.dtype(np.uint8))).resize((300, 300))
        sheet.paste(small, (number % 8 * 300, number // 8 * 300))
    sheet.save(path)


if __name__ == "__main__":
    print(machine())
    model = flexnet.load(sys.argv[1], "cpu")
    for check in (speed, light, detail_and_color):
        check(model)
    if sys.argv[2:]:
        write_sheet(model, sys.argv[2])
