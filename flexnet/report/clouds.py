"""Pictures of labelled scans. They need no display."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..formats.clouds.classes import PointClass
from .evaluation import Example

UNKNOWN, RIGHT, WRONG = (np.array(c, np.uint8) for c in ([90] * 3, [200] * 3, [220, 30, 30]))
NO_OBJECT = np.array([215] * 3, np.uint8)
# The fractions of the golden ratio and of the roots of 2 and 3, times 2**64.
_SPREADING_FACTORS = np.array([0x9E3779B97F4A7C15, 0x6A09E667F3BCC909, 0xBB67AE8584CAA73B], "u8")


def class_colors(classes: Sequence[PointClass]) -> np.ndarray:
    """(classes + 1, 3). The last row is for index -1."""
    return np.array([*(list(bytes.fromhex(each.color)) for each in classes), UNKNOWN], np.uint8)


def error_colors(truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    return np.stack([WRONG, RIGHT, UNKNOWN])[np.where(truth < 0, 2, truth == prediction)]


def object_colors(ids: np.ndarray) -> np.ndarray:
    """(N, 3) uint8 for whole numbers (N). Near ids get unlike colours, and 0 is pale."""
    from matplotlib.colors import hsv_to_rgb

    spread = (ids.astype(np.uint64)[:, None] * _SPREADING_FACTORS >> np.uint64(56)) / 256
    colors = hsv_to_rgb(spread * [1, 0.5, 0.35] + [0, 0.45, 0.65])
    return np.where(ids[:, None], 255 * colors, NO_OBJECT).astype(np.uint8)


def ramp_colors(values: np.ndarray, low: float, high: float, ramp: str = "viridis") -> np.ndarray:
    """(N, 3) uint8, from one of Matplotlib's colour maps. NaN is grey."""
    from matplotlib import colormaps

    colors = colormaps[ramp]((values - low) / ((high - low) or 1), bytes=True)[:, :3]
    return np.where(np.isnan(values)[:, None], UNKNOWN, colors)


def ramp_legend(low: float, high: float) -> dict[str, np.ndarray]:
    marks = np.linspace(low, high, 3)
    return dict(zip((f"{at:.4g}" for at in marks), ramp_colors(marks, low, high), strict=True))


def render_points(xyz: np.ndarray, colors: np.ndarray, width: int = 720) -> np.ndarray:
    """A view from above one corner, with steps in depth shaded so that shapes stand out."""
    height = width * 2 // 3
    canvas = np.full((height, width, 3), 255, np.uint8)
    if len(xyz) == 0:
        return canvas
    right, toward = np.array([0.87, 0.5, 0]), np.array([0.35, -0.61, 0.71])
    view = (xyz - np.median(xyz, axis=0)) @ np.stack([right, np.cross(right, toward), toward], 1)
    low, high = np.percentile(view[:, :2], [0.05, 99.95], axis=0)
    scale = 0.94 * np.min([width, height] / np.maximum(high - low, 1e-9))
    places = ((view[:, :2] - (low + high) / 2) * scale + [width / 2, height / 2]).clip(-9, 1e6)
    size = int(np.clip(round(0.9 * np.sqrt(width * height / len(xyz))), 1, 5))
    order, depth = np.argsort(view[:, 2]), np.full((height, width), np.nan)
    dots = np.stack(np.meshgrid(range(size), range(size)), axis=-1).reshape(-1, 2)
    x, y = (places[order].astype(int)[:, None] + dots).reshape(-1, 2).T
    seen = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x, y, rows = x[seen], y[seen], order.repeat(len(dots))[seen]
    canvas[y, x], depth[y, x] = colors[rows], view[rows, 2] * scale  # the nearest is written last
    around = [np.roll(depth, shift, axis) for shift in (-1, 1) for axis in (0, 1)]
    behind = sum(np.nan_to_num(other - depth).clip(0, 20) for other in around)
    return (canvas * np.exp(-behind / 70)[..., None]).astype(np.uint8)  # type: ignore[index]


def for_dashboards(xyz: np.ndarray, colorings: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """See `Example.clouds`."""
    xyz, step = (xyz - np.median(xyz, axis=0)).round(3), 1 + len(xyz) // 50_000
    return {title: np.hstack([xyz, colors])[::step] for title, colors in colorings.items()}


class ColoredPoints(Example):
    """An example that shows the same points in several colourings."""

    xyz: np.ndarray  # (N, 3)

    def colorings(self) -> dict[str, np.ndarray]:
        """Title -> (N, 3) uint8."""
        raise NotImplementedError

    def images(self) -> dict[str, np.ndarray]:
        return {title: render_points(self.xyz, c) for title, c in self.colorings().items()}

    def clouds(self) -> dict[str, np.ndarray]:
        return for_dashboards(self.xyz, self.colorings())


@dataclass
class ScanExample(ColoredPoints):
    classes: list[PointClass]
    xyz: np.ndarray  # (N, 3), a sample of the scan
    truth: np.ndarray  # (N) class indices, -1 where ignored
    prediction: np.ndarray  # (N)
    confidence: np.ndarray  # (N)

    def colorings(self) -> dict[str, np.ndarray]:
        colors = class_colors(self.classes)
        return {
            "truth": colors[self.truth],
            "prediction": colors[self.prediction],
            "errors": error_colors(self.truth, self.prediction),
        }

    def legend(self) -> dict[str, np.ndarray]:
        colors = class_colors(self.classes)
        shown = sorted({*np.unique(self.truth), *np.unique(self.prediction)} - {-1})
        return {self.classes[at].name: colors[at] for at in shown} | {"wrong": WRONG}

    def legend_of(self, title: str) -> dict[str, np.ndarray]:
        if title == "confidence":
            return ramp_legend(0, 1)
        classes = {name: color for name, color in self.legend().items() if color is not WRONG}
        return (
            {"right": RIGHT, "wrong": WRONG, "ignored": UNKNOWN} if title == "errors" else classes
        )

    def clouds(self) -> dict[str, np.ndarray]:
        confidence = {"confidence": ramp_colors(self.confidence, 0, 1)}
        return for_dashboards(self.xyz, self.colorings() | confidence)
