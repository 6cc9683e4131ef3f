"""The pictures that all tasks share, as uint8 (H, W, 3). They need no display."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .evaluation import Evaluation, Example, History, title_of

Legend = dict[str, np.ndarray]  # name -> colour


def drawn(figure: Figure) -> np.ndarray:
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
    return drawn(figure)


def example_picture(example: Example) -> np.ndarray:
    """Drawn once, and kept for the next report or dashboard that asks."""
    if example._picture is None:
        images = {key[:1].upper() + key[1:]: image for key, image in example.images().items()}
        example._picture = panels(images, example.legend())
    return example._picture


def curves_picture(history: History) -> np.ndarray | None:
    """The loss and each validation score against the step. None if nothing was logged."""
    curves = {"Training loss": ["train/loss", "train/epoch_loss"]}
    for key in dict.fromkeys(key for row in history.values() for key in row):
        if key.startswith("val/"):
            curves[f"Validation {title_of(key.removeprefix('val/'))}"] = [key]
    figure = Figure((4.6 * min(len(curves), 3), 3.2 * -(-len(curves) // 3)), layout="constrained")
    for number, (title, keys) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(-(-len(curves) // 3), min(len(curves), 3), number)
        for key in keys:
            steps = sorted(step for step in history if key in history[step])
            style: dict[str, Any] = {"alpha": 0.35} if key == "train/loss" else {"marker": "."}
            axes.plot([s + 1 for s in steps], [history[s][key] for s in steps], color="C0", **style)
        axes.set(title=_plain(title), xlabel="Step", xlim=(0, None))
        axes.grid(alpha=0.3)
    return drawn(figure) if history else None


def overlaid_curves(histories: dict[str, list[History]], key: str) -> np.ndarray:
    """Of what runs logged as `key`. Those under one name share a colour."""
    figure = Figure((5.4, 3.4 + 0.2 * len(histories)), layout="constrained")
    axes, colors = figure.subplots(), [f"C{number}" for number in range(len(histories))]
    for color, runs in zip(colors, histories.values(), strict=True):
        for history in runs:
            steps = sorted(step for step in history if key in history[step])
            values = [history[step][key] for step in steps]
            axes.plot([step + 1 for step in steps], values, color=color, marker=".", alpha=0.7)
    title = title_of(key.replace("/", "_", 1)) if key.startswith("val/") else "Training loss"
    axes.set(title=_plain(title), xlabel="Step", xlim=(0, None))
    axes.grid(alpha=0.3)
    patches = [Patch(color=color) for color in colors]
    figure.legend(patches, map(_plain, histories), loc="outside lower left", frameon=False)
    return drawn(figure)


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
    return drawn(figure)
