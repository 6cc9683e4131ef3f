"""Packs a cloud for a page on which one can turn it: see templates/turntable.html."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from .evaluation import Example

Legend = Mapping[str, np.ndarray]
MOST_BYTES = 6_000_000  # of a page's clouds. As text they take a third more.
_REPORT_SHARE = 0.6  # of those, since a report has pictures too


def _text(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def packed(
    xyz: np.ndarray, views: Mapping[str, tuple[np.ndarray, Legend]], most_bytes: float = MOST_BYTES
) -> dict[str, Any]:
    """An even sample of finite points (N, 3). Each of the `views` has their colours (N, 3)."""
    count = min(len(xyz), int(most_bytes / (12 + 3 * len(views))))
    rows = np.linspace(0, len(xyz) - 1, count).astype(int)
    low, high = np.percentile(xyz[rows], [0.1, 99.9], axis=0)
    points = (xyz[rows] - (low + high) / 2) / (np.linalg.norm(high - low) or 1)
    return {
        "points": _text(points, "<f4"),
        "views": [
            {
                "title": title,
                "colors": _text(colors[rows], "u1"),
                "legend": [[name, [*map(int, color)]] for name, color in legend.items()],
            }
            for title, (colors, legend) in views.items()
        ],
    }


def of_examples(examples: list[Example]) -> list[dict[str, Any] | None]:
    """For each one, its `clouds`, as far as they have the points of its first."""
    packs: list[dict[str, Any] | None] = []
    for example in examples:
        clouds = example.clouds()
        xyz = next(iter(clouds.values()), np.zeros((0, 6)))[:, :3]
        own = {title: each for title, each in clouds.items() if np.array_equal(each[:, :3], xyz)}
        views = {title: (each[:, 3:], example.legend_of(title)) for title, each in own.items()}
        packs.append(
            packed(xyz, views, _REPORT_SHARE * MOST_BYTES / len(examples)) if len(xyz) else None
        )
    return packs
