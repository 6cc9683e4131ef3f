"""The scans of SemanticKITTI, which keeps their labels in other files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from .base import CloudFile, Traits
from .chunks import AXES, Columns
from .decoding import damaged


class KittiScan(CloudFile):
    """`velodyne/N.bin`, with the classes of `labels/N.label` where that exists."""

    traits = Traits(is_in_sensor_frame=True)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.labels = path.absolute().parent.parent / "labels" / f"{path.stem}.label"
        self.fields = [*AXES, "intensity"]
        if self.labels.exists():
            self.fields.append("label")
            self.sources.append(self.labels)
        with path.open("rb") as file:
            if file.read(3) == b"CCB":
                raise InputError(f"{path} is a CloudCompare project. Export it as LAS or PLY.")
        if path.stat().st_size % 16:
            raise damaged(self.path, "it is not a whole number of KITTI points, of 4 float32 each")

    @classmethod
    def is_scan(cls, path: Path, columns: Sequence[str] | None = None) -> bool:
        if path.absolute().parent.name == "velodyne":
            return True
        values = np.abs(np.fromfile(path, "<f4", 4000))
        is_usual = (values == 0) | ((values > 1e-8) & (values < 1e5))
        return path.stat().st_size % 16 == 0 and bool(values.any() and is_usual.all())

    def chunks(self) -> Iterator[Columns]:
        columns = list(np.fromfile(self.path, "<f4").reshape(-1, 4).T)
        if "label" in self.fields:
            columns.append((np.fromfile(self.labels, "<u4") & 0xFFFF).astype(np.uint16))
            if len(columns[4]) != len(columns[0]):
                raise damaged(
                    self.path, f"it has {len(columns[0])} points, {self.labels} another number"
                )
        yield dict(zip(self.fields, columns, strict=True))
