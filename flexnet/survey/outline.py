"""What a first reading tells about a file: where its points really are, and what they hold."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..formats.clouds.coordinates import CoordinateSystem
from ..formats.clouds.units import Units
from .store import Scales, cells_of, grouped

SQUARE_CELLS = 8  # the side of a square, in which a survey is planned
SAMPLE = 5000
LOCAL_REACH = 10_000  # metres. Map coordinates lie further from their origin than this.


@dataclass
class Outline:
    system: CoordinateSystem
    crs: str | None
    may_adjoin: bool
    rows: int
    withheld: int
    squares: np.ndarray  # (S, 4): x, y, its points, and a bit for each cell with some
    middle: list[float]  # of its points, in the file's own coordinates
    rim: list[list[float]]  # some of its outermost points from above, in metres
    codes: Counter[int]  # how many points were delivered with each
    scales: Scales
    intensities: list[float]  # at each percent
    # Why it seems to be misread. One odd file proves little, so only a whole place is refused.
    doubt: str | None = None

    @property
    def points(self) -> int:
        return int(self.squares[:, 2].sum())

    @property
    def cells(self) -> np.ndarray:
        """(n, 2): the ground cells that have points."""
        rows, bits = np.nonzero(self.squares[:, 3:] >> np.arange(SQUARE_CELLS**2) & 1)
        within = np.column_stack(np.divmod(bits, SQUARE_CELLS))
        return self.squares[rows, :2] * SQUARE_CELLS + within

    @property
    def is_on_map(self) -> bool:
        return bool(self.rim) and bool(np.abs(self.rim).max(1).min() > LOCAL_REACH)

    def as_note(self) -> dict[str, Any]:
        plain = {"squares": self.squares.tolist(), "codes": list(self.codes.items())}
        return vars(self) | plain | {"system": asdict(self.system)}

    @classmethod
    def of_note(cls, note: dict[str, Any]) -> "Outline":
        system = CoordinateSystem(**note["system"] | {"units": Units(*note["system"]["units"])})
        squares = np.array(note["squares"], np.int64).reshape(-1, 4)
        typed: Any = {"system": system, "squares": squares, "codes": Counter(dict(note["codes"]))}
        return cls(**note | typed)


def squares_of(spans: np.ndarray) -> np.ndarray:
    if len(spans) == 0:
        return np.zeros((0, 4), np.int64)
    squares, rows = grouped(spans["x"] // SQUARE_CELLS, spans["y"] // SQUARE_CELLS)
    used = np.zeros(len(squares), np.int64)
    places = cells_of(spans) % SQUARE_CELLS @ [SQUARE_CELLS, 1]
    np.bitwise_or.at(used, rows, 1 << places)
    return np.column_stack([squares, np.bincount(rows, spans["count"]).astype(np.int64), used])


def rim_of(xyz: np.ndarray) -> list[list[float]]:
    """Enough corners of the convex hull of `xyz` (N, 3) to stand for it."""
    if len(xyz) == 0:
        return []
    angles, xy = np.linspace(0, 2 * np.pi, 64, endpoint=False), xyz[:, :2]
    # Seen along its own axes, and made as wide as long, even a thin strip shows its corners.
    evened = np.linalg.svd(xy - xy.mean(0), full_matrices=False)[0]
    ways = np.stack([np.cos(angles), np.sin(angles)])[: evened.shape[1]]
    return xy[np.unique(np.einsum("dw,nd->wn", ways, evened).argmax(1))].tolist()


class Census:
    """Is shown each chunk of records. It counts their codes, and draws an even sample."""

    def __init__(self, has_codes: bool) -> None:
        self.has_codes = has_codes
        self.codes = Counter[int]()
        self.random = np.random.default_rng(0)
        self.sample, self.lots = np.zeros((0, 3)), np.zeros(0)

    def counted(self, records: np.ndarray) -> np.ndarray:
        if self.has_codes:
            codes = np.ascontiguousarray(records["code"])
            if codes.min() >= 0 and codes.max() < 256:
                self.codes += Counter(dict(enumerate(np.bincount(codes).tolist())))
            else:
                values, counts = np.unique(codes, return_counts=True)
                self.codes += Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        # As if every point drew a lot, and those with the lowest stayed.
        rows = self.random.choice(len(records), min(SAMPLE, len(records)), replace=False)
        lots = np.append(self.lots, self.random.random(len(rows)) * len(rows) / len(records))
        kept = np.argsort(lots)[:SAMPLE]
        self.sample, self.lots = np.vstack([self.sample, records["xyz"][rows]])[kept], lots[kept]
        return records
