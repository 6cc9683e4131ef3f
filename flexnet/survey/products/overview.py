"""What a quality report keeps of a labelled scan: small rasters, counts and doubtful places."""

import io
import json
import math
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..._files import write_bytes
from ...batch.ledger import Job, record_path
from ...formats.clouds.coordinates import CoordinateSystem

EMPTY = np.iinfo(np.int32).min
PLACES = 10
_PLACE_CELLS, _FEWEST_POINTS = 16, 8  # a place's width in voxels, and the points that it needs


def overview_path(job: Job) -> Path:
    return record_path(job).with_suffix(".npz")


@dataclass
class Overview:
    """Rasters are indexed [x, y]. Lengths are in metres."""

    name: str = ""
    pixel: float = 1.0
    corner: list[int] = field(default_factory=lambda: [0, 0])  # in pixels from the map's origin
    top_codes: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int32))
    ground: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # or NaN
    counts: list[list[float]] = field(default_factory=list)  # code, points, summed confidence
    places: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    units: str = "m"

    def save(self, path: Path) -> None:
        notes, buffer = asdict(self), io.BytesIO()
        rasters = {name: notes.pop(name) for name in ("top_codes", "ground")}
        np.savez_compressed(buffer, notes=json.dumps(notes), **rasters)
        write_bytes(path, buffer.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Overview":
        with np.load(path) as file:
            notes = json.loads(str(file["notes"]))
            return cls(**notes, top_codes=file["top_codes"], ground=file["ground"])


class OverviewMaker:
    """Is shown a scan block by block, after `start`. Its rasters are at most `pixels` wide."""

    def __init__(self, pixels: int, ground_code: int | None, voxel_size: float) -> None:
        self.pixels, self.ground_code = pixels, ground_code
        self.place_size, self.overview = _PLACE_CELLS * voxel_size, Overview()
        self.points, self.confidence = Counter[int](), Counter[int]()

    def start(self, system: CoordinateSystem, box: np.ndarray, finest: float) -> None:
        """`box` (2, 2) has the map's lowest and highest x and y. No pixel is under `finest`."""
        self.system, view, (low, high) = system, self.overview, box
        view.units = str(system)
        view.pixel = 2.0 ** (math.ceil(math.log2(max((high - low).max() / self.pixels, finest))))
        view.corner = np.floor(low / view.pixel).astype(int).tolist()
        size = np.floor(high / view.pixel).astype(int) + 1 - view.corner
        view.top_codes = np.full(size, EMPTY, np.int32)
        self.tops, self.sums = np.full(size.prod(), -np.inf), np.zeros((2, size.prod()))

    def _paint(self, xyz: np.ndarray, codes: np.ndarray) -> None:
        view = self.overview
        places = np.floor(xyz[:, :2] / view.pixel) - view.corner
        shown = ((places >= 0) & (places < view.top_codes.shape)).all(1)
        pixels = (places[shown] @ [view.top_codes.shape[1], 1]).astype(np.int64)
        z, codes = xyz[shown, 2], codes[shown]
        np.maximum.at(self.tops, pixels, z)
        is_top, is_ground = z == self.tops[pixels], codes == self.ground_code
        view.top_codes.ravel()[pixels[is_top]] = codes[is_top]
        for total, weights in zip(self.sums, (None, z[is_ground]), strict=True):
            total += np.bincount(pixels[is_ground], weights, len(total))

    def _note_doubts(self, xyz: np.ndarray, codes: np.ndarray, confidence: np.ndarray) -> None:
        x, y = np.floor(xyz[:, :2] / self.place_size).astype(np.int64).T
        squares = np.unique((x << 32) + y, return_inverse=True)[1]
        counts = np.bincount(squares)
        means = np.where(counts >= _FEWEST_POINTS, np.bincount(squares, confidence) / counts, 1)
        for square in np.argsort(means)[:PLACES]:
            rows = np.flatnonzero(squares == square)
            least = rows[confidence[rows].argmin()]
            place = {
                "map": xyz[least, :2].tolist(),
                "xyz": self.system.to_file(xyz[[least]])[0].tolist(),
            }
            place |= {"confidence": float(means[square]), "code": int(codes[least])}
            self.overview.places += [place] if means[square] < 1 else []
        self.overview.places = sorted(self.overview.places, key=lambda p: p["confidence"])[:PLACES]

    def add(self, xyz: np.ndarray, codes: np.ndarray, confidence: np.ndarray) -> None:
        """Points (N, 3) in metres, with their codes (N) and confidence (N)."""
        self._paint(xyz, codes)
        self._note_doubts(xyz, codes, confidence)
        for code in np.unique(codes).tolist():
            self.points[code] += int((codes == code).sum())
            self.confidence[code] += float(confidence[codes == code].sum(dtype=np.float64))  # type: ignore[assignment]

    def finish(self) -> Overview:
        view = self.overview
        view.counts = [[code, count, self.confidence[code]] for code, count in self.points.items()]
        if view.top_codes.size:
            means = self.sums[1] / np.where(self.sums[0] > 0, self.sums[0], np.nan)
            view.ground = means.reshape(view.top_codes.shape).astype(np.float32)
        return view
