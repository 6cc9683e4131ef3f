"""A trained model of shapes, on arrays, and from files to a table."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..._files import PathLike, user_path
from ..._process import is_first_rank
from ..._terminal import track
from ...batch.ledger import guarded
from ...batch.runner import Summary
from ...batch.worklist import FileRules, inputs_of_table
from ...data.shapes.reading import Shape, ShapeReader, is_shape_set, shape_suffixes
from ...data.shapes.spec import ShapeSpec, pack_shapes
from ...errors import InputError, describe
from ...formats.clouds.coordinates import UnitsSetting
from ...formats.shape_sets import read_shape_set
from ...inference.predictor import Predictor
from ...report.files import write_csv
from ...training import ranks
from ..backbones import run_on
from .settings import ShapeSettings

_POINTS_AT_ONCE = 32_768

log = logging.getLogger(__name__)


@dataclass
class ShapeClass:
    """The answer for one shape. `probabilities` are in the order of `spec.class_names`."""

    name: str
    index: int
    confidence: float
    probabilities: np.ndarray


class ShapeClassifier(Predictor[ShapeSpec, ShapeSettings]):
    """Gives shapes their classes: call it on arrays, or use `predict_files`."""

    task = "classification"
    spec_type, settings_type = ShapeSpec, ShapeSettings

    @property
    def _reader(self) -> ShapeReader:
        given = self.settings.up_axis, self.settings.units, self.settings.columns
        return ShapeReader(self.spec.points, self.spec.up_axis, *given)

    def classify(self, shapes: Iterable[Shape]) -> Iterator[tuple[Shape, ShapeClass]]:
        spec, remaining = self.spec, iter(shapes)
        with self.network() as network:  # folded once, and the caller keeps its gradients
            pass
        while some := list(islice(remaining, max(1, _POINTS_AT_ONCE // spec.points))):
            batch = pack_shapes([spec.sample_of(shape.points) for shape in some])
            with self.network(folded=False):
                logits = run_on(network, {key: each.to(self.device) for key, each in batch.items()})
            rows = torch.softmax(logits.float() / spec.temperature, dim=1).cpu().numpy()
            for shape, row, best in zip(some, rows, rows.argmax(1).tolist(), strict=True):
                yield shape, ShapeClass(spec.class_names[best], best, float(row[best]), row)

    def _checked(self, shape: Shape) -> Shape:
        self.spec.check_size(shape.name, shape.points)
        return shape

    def __call__(  # type: ignore[override]
        self, xyz: Any, /, units: UnitsSetting = None, up_axis: str | None = None
    ) -> Any:
        """The `ShapeClass` of one shape's points (N, 3). For a list of shapes, or an array
        (B, N, 3), a list of them, which is faster than a call for each.

        Pass map coordinates as float64. They are in metres, unless you pass `units`.
        """
        reader = self._reader
        reader = replace(reader, units=units or reader.units, up_axis=up_axis or reader.up_axis)
        if isinstance(xyz, Sequence):
            are_several = len(xyz) == 0 or np.ndim(xyz[0]) == 2
        else:
            are_several = np.ndim(xyz) == 3
        shapes = (
            self._checked(reader.from_array(each)) for each in (xyz if are_several else [xyz])
        )
        answers = [answer for _, answer in self.classify(shapes)]
        return answers if are_several else answers[0]

    def predict_item(self, item: Shape) -> ShapeClass:
        return next(self.classify([item]))[1]

    def _shapes_in(self, path: Path, name: str) -> list[Shape]:
        if not is_shape_set(path):
            return [self._checked(self._reader.from_file(name, path))]
        shapes, reader = read_shape_set(path), self._reader
        rows = range(len(shapes.points))
        return [self._checked(reader.from_set(f"{name}[{row}]", shapes, row)) for row in rows]

    def _rows(self, paths: list[Path], base: Path, failed: dict[Path, str]) -> list[dict[str, Any]]:
        """Those of all ranks. A file that cannot be read is entered in `failed`."""
        places: dict[str, int] = {}

        def shapes() -> Iterator[Shape]:
            for place, path in track(ranks.own_share(list(enumerate(paths))), "Shapes"):
                try:
                    found = self._shapes_in(path, path.relative_to(base).as_posix())
                except (InputError, OSError) as error:
                    failed[path] = describe(error)
                else:
                    places.update((shape.name, place) for shape in found)
                    yield from found

        own = [(places[s.name], s.name, a.name, a.confidence) for s, a in self.classify(shapes())]
        return [
            {"file": file, "class": name, "confidence": round(confidence, 4)}
            for _, file, name, confidence in sorted(ranks.gathered(own), key=lambda row: row[0])
        ]

    def _file_rules(self) -> FileRules:
        def reason_to_skip(path: Path) -> str | None:
            return None if self._reader.holds_shapes(path) else "not a list of points"

        return FileRules(shape_suffixes(), reason_to_skip, lambda _: "classes.csv")

    def predict_files(self, input: PathLike, output: PathLike, overwrite: bool = False) -> Summary:
        """Writes one CSV file, with the columns file, class and confidence, for a file, a folder
        or a pattern. If `output` is a folder, that file is its classes.csv. Ranks share the files.

        A single file's failure is raised. Failures in a folder are listed in the summary.
        """
        began = time.perf_counter()
        paths, found = inputs_of_table(str(input), str(output), self._file_rules())
        for line in found.reasons() if is_first_rank() else ():
            log.warning(line)
        with ranks.process_group(self.device), contextlib.ExitStack() as stack:
            job = user_path(input), found.output
            ranks.decided_once(lambda: stack.enter_context(guarded(*job, overwrite)))
            rows = self._rows(paths, found.base, found.failed)
            failed = dict(ranks.gathered(list(found.failed.items())))
            if not rows:
                raise InputError("\n  ".join(failed.values()) or f"{input} has no shapes.")
            ranks.decided_once(lambda: write_csv(found.output, rows))
        written = [found.output] if is_first_rank() else []
        return Summary(written, found.passed_over, failed, time.perf_counter() - began)

    def predict_file(self, source: PathLike, target: PathLike) -> None:
        self.predict_files(source, target, overwrite=True)
