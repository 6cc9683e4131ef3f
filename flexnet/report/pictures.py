"""Pictures of scans and photos, as uint8 (H, W, 3). They need no display."""

import colorsys
import io
from collections.abc import Sequence

import numpy as np
import PIL.Image
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .evaluation import Evaluation, PhotoExample, ScanExample

Legend = dict[str, np.ndarray]  # name -> colour

UNKNOWN, RIGHT, WRONG = (np.array(c, np.uint8) for c in ([90] * 3, [200] * 3, [220, 30, 30]))
_PALETTE = "f28e2b b07aa1 76b7b2 edc948 ff9da7 17becf 6b4fbb 8c6d31 bcbd22".split()  # noqa: SIM905
_BY_NAME = {"ground": "c2a878", "vegetation": "59a14f", "building": "4e79a7", "facade": "4e79a7"}
_BY_NAME |= {"low vegetation": "a6d96a", "high vegetation": "1a7a3c", "medium vegetation": "59a14f"}


def class_colors(names: Sequence[str]) -> np.ndarray:
    """(classes + 1, 3). The last row is for index -1."""
    colors, spare = [], iter(_PALETTE)
    for number, name in enumerate(names):
        code = _BY_NAME.get(name) or next(spare, None)
        spread = [round(255 * v) for v in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.6, 0.85)]
        colors.append(list(bytes.fromhex(code)) if code else spread)
    return np.array([*colors, UNKNOWN], np.uint8)


def error_colors(truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    return np.stack([WRONG, RIGHT, UNKNOWN])[np.where(truth < 0, 2, truth == prediction)]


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


def _drawn(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _plain(text: str) -> str:
    return text.encode(errors="replace").decode().replace("$", r"\$")  # or it would be mathematics


def panels(
    pictures: dict[str, np.ndarray], legend: Legend | None = None, inches: float = 14
) -> np.ndarray:
    """Titled pictures side by side."""
    rows, columns = next(iter(pictures.values())).shape[:2]
    tall = min(rows / columns, 2) * inches / len(pictures) + 0.4
    figure = Figure((inches, tall + 0.3 * -(-len(legend or {}) // 6)), layout="constrained")
    for number, (title, picture) in enumerate(pictures.items()):
        axes = figure.add_subplot(1, len(pictures), number + 1)
        axes.imshow(picture)
        axes.set_title(_plain(title))
        axes.axis("off")
    if legend:
        patches = [Patch(color=tuple(color / 255)) for color in legend.values()]
        figure.legend(
            patches, map(_plain, legend), loc="outside lower center", ncols=6, frameon=False
        )
    return _drawn(figure)


def scan_colorings(example: ScanExample, names: Sequence[str]) -> dict[str, np.ndarray]:
    colors = class_colors(names)
    return {
        "truth": colors[example.truth],
        "prediction": colors[example.prediction],
        "errors": error_colors(example.truth, example.prediction),
    }


def example_picture(example: ScanExample | PhotoExample, evaluation: Evaluation) -> np.ndarray:
    if isinstance(example, PhotoExample):
        return panels({name.capitalize(): picture for name, picture in example.pictures.items()})
    names, colors = evaluation.class_names, class_colors(evaluation.class_names)
    colorings = scan_colorings(example, names).items()
    shown = sorted({*np.unique(example.truth), *np.unique(example.prediction)} - {-1})
    legend = {names[at]: colors[at] for at in shown} | {"wrong": WRONG}
    return panels(
        {title.capitalize(): render_points(example.xyz, c) for title, c in colorings}, legend
    )


def confusion_picture(evaluation: Evaluation) -> np.ndarray:
    counts, names = np.array(evaluation.confusion), list(map(_plain, evaluation.class_names))
    side = min(4 + 0.25 * len(names), 20)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true class"
    )
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Prediction", ylabel="Truth")
    return _drawn(figure)


def encoded(picture: np.ndarray, kind: str = "PNG") -> bytes:
    buffer = io.BytesIO()
    PIL.Image.fromarray(picture).save(buffer, kind, quality=90)
    return buffer.getvalue()
