"""Labels whole scans, tile by tile. Validation, evaluation and prediction all go through here."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..._files import PathLike, scratch_folder, watching_for_change
from ..._terminal import progress_bar
from ...data.scans.frames import Frame, UnitsSetting, checked_axis, named_units
from ...data.scans.points import is_withheld
from ...data.scans.scene import Scene
from ...data.scans.shape import check_fit, check_up_axis, shape_of
from ...data.scans.spec import ScanSpec
from ...data.scans.store import build_store
from ...data.scans.tiles import Tile
from ...errors import InputError, suggestion
from ...formats.clouds import fields
from ...formats.clouds.arrays import ArrayCloud
from ...formats.clouds.base import CloudFile, Columns
from ...formats.clouds.writing import check_labelling, write_labelled
from ...models.protocols import KnowsItsMemory
from .. import hardware
from ..checkpoint import Checkpoint
from ..jobs import Batch
from ..ledger import Job
from ..overlap import Turns, overlapped
from .coding import Coder, delivered_field
from .reader import ScanReader
from .results import NO_CLASS, Labels, Watcher
from .tiling import TileLabeller

_MOST_IN_MEMORY = 4_000_000  # points. A larger scan waits on disk.


class ScanLabeller(TileLabeller):
    """Runs `model`, on its own device, over scans of any size.

    Args:
        tile_points: about how many points a tile labels.
        overlap: the context that a tile reads around them, in voxels.
        memory_gb: what the network may use for one tile. Tiles shrink to fit.
        votes: average the probabilities of this many rotations about the vertical.
        confidence: also write each label's probability to files.
        category: the kind of object, for a model that takes one. Defaults to the folder's name.
        units: of the coordinates, in place of the CRS's: "m", "ft", "us-ft", "cm", "mm" or
            "degrees", or two of them, for x and y and for heights.
        up_axis: "x", "y" or "z". By default, as in training.
        keep: points that come with one of these codes keep it.
        height: also give each point's height above the ground.
        vegetation_heights: for the ready model, the tops of low and medium vegetation, in metres.
        survey: whether adjoining files see across their borders. By default, where they seem to be
            tiles of one survey.
        report: an HTML page for `predict_files` to write, to check the labels by.
        columns: the names of a text file's columns, where it has no header that names x, y and z.
    """

    task, spec_type, file_kind = "segmentation", ScanSpec, "cloud"

    def __init__(
        self,
        model: nn.Module,
        spec: ScanSpec,
        tile_points: int = 1_500_000,
        overlap: float = 32,
        memory_gb: float = 2.0,
        votes: int = 1,
        confidence: bool = False,
        category: str | None = None,
        precision: str | int | None = None,
        units: UnitsSetting = None,
        up_axis: str | None = None,
        keep: int | Sequence[int] | None = None,
        height: bool = False,
        vegetation_heights: Sequence[float] = (0.5, 2.0),
        survey: bool | None = None,
        report: str | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        super().__init__(model, spec, precision)
        for name, value in {
            "tile_points": tile_points,
            "memory_gb": memory_gb,
            "votes": votes,
        }.items():
            if not value > 0:
                raise InputError(f"{name}: expected a number above 0, got {value}.")
        if overlap < 0:
            raise InputError(f"overlap: expected 0 voxels or more, got {overlap}.")
        self.tile_points, self.overlap, self.memory_gb = tile_points, overlap, memory_gb
        self.votes, self.confidence, self.category = votes, confidence, category
        network_bytes = model.bytes_per_point if isinstance(model, KnowsItsMemory) else 2000
        self.most_points = max(1, int(memory_gb * 1e9 / (network_bytes + 12 * len(spec.classes))))
        self.units, self.up_axis = units, checked_axis(up_axis or spec.up_axis)
        self.keep = [keep] if isinstance(keep, int) else list(keep or ())
        self.height, self.vegetation_heights = height, vegetation_heights
        self.survey, self.report, self.columns = survey, report, columns
        self.reader, self.turns = ScanReader(None, columns), Turns()
        named_units(units), self._coder()  # so that a wrong setting shows now

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, device: str | torch.device = "cpu", **settings: Any
    ) -> "ScanLabeller":
        labeller = super().from_checkpoint(checkpoint, device, **settings)
        labeller.reader = ScanReader(checkpoint, labeller.columns)
        return labeller

    @property
    def workers(self) -> int:  # type: ignore[override]
        """Files or tiles in flight. Some are read or written while one is in the network."""
        if torch.is_autocast_enabled(self.device.type):  # which other threads would not share
            return 1
        return min(2, torch.get_num_threads()) if self.device.type == "cpu" else 3

    # Arrays

    def _coder(self) -> Coder:
        return Coder(self.spec, self.keep, self.height, self.vegetation_heights)

    def _label_scene(self, scene: Scene, confidence: bool, watch: Watcher | None = None) -> Labels:
        """Without `confidence`, that array is empty."""
        count, coder = scene.store.rows, self._coder()
        found = Labels(np.full(count, NO_CLASS, np.int32), np.zeros(count * confidence, np.float32))
        found.height = np.full(count, np.nan, np.float32) if self.height else None

        def note(records: np.ndarray, own: int, classes: np.ndarray, odds: np.ndarray) -> Any:
            codes, kept, heights = coder(records, own, classes)
            rows, odds = records["row"][:own].astype(np.intp), odds[:own]
            odds[kept] = 1
            found.codes[rows] = codes
            if confidence:
                found.confidence[rows] = odds
            if found.height is not None:
                found.height[rows] = heights
            return (records["xyz"][:own] + scene.store.origin, codes, odds) if watch else ()

        def label(tile: Tile) -> list[Any]:
            return list(starmap(note, self._classified(scene, tile, confidence or bool(watch))))

        tiles = self.plan(scene)
        # A file that is one of several in flight has its overlap already.
        workers = self.workers if threading.current_thread() is threading.main_thread() else 1
        with (
            contextlib.closing(overlapped(label, tiles, workers, self.turns)) as results,
            progress_bar(f"{Path(scene.name).name}: tiles", len(tiles)) as advance,
        ):
            for pieces in results:
                for seen in pieces if watch else ():
                    watch(scene, *seen)  # type: ignore[misc]
                advance()
        return found

    def _category_of(self, file: CloudFile) -> str | None:
        known = self.spec.categories
        folders = {entry["folder"]: name for name, entry in known.items()}
        category = self.category or folders.get(file.path.absolute().parent.name)
        if known and category not in known:
            raise InputError(
                f"{file.path}: this model needs category=NAME. {suggestion(category, known)}"
            )
        return category if known else None

    def frame_of(self, source: CloudFile) -> Frame:
        return Frame.of(source, self.units, self.up_axis, self.spec.metric)

    def _scene(self, source: CloudFile, frame: Frame, context: Iterable[Columns]) -> Scene:
        category, delivered = (
            self._category_of(source),
            delivered_field(source) if self.keep else None,
        )
        if self.keep and not delivered:
            raise InputError(
                f"{source.path} has no classes for keep= to keep. "
                f"It has: {', '.join(source.fields)}."
            )
        store = build_store(
            source, self.spec, source.scratch, delivered, False, frame, context, _MOST_IN_MEMORY
        )
        scene = Scene(str(source.path), store, category=category)
        scene.check_inputs(self.spec)
        shape = shape_of(store)
        if shape and (category or check_up_axis(scene.name, shape, self.up_axis, "up_axis")):
            check_fit(scene.name, shape, self.spec)
        return scene

    def _label(
        self,
        source: CloudFile,
        confidence: bool,
        frame: Frame | None = None,
        context: Iterable[Columns] = (),
        watch: Watcher | None = None,
    ) -> Labels:
        frame = frame or self.frame_of(source)
        scene = self._scene(source, frame, context)
        found = self._label_scene(scene, confidence, watch)
        if found.height is not None:
            found.height /= frame.units.up
        if scene.store.withheld and (name := delivered_field(source)):
            first = 0
            for columns in source.chunks():
                rows = np.flatnonzero(is_withheld(columns))
                found.codes[first + rows] = fields.class_codes(
                    source, name, columns[name][rows]
                ).clip(NO_CLASS)
                found.confidence[first + rows if confidence else []] = 1
                first += len(columns["x"])
        return found

    def __call__(  # type: ignore[override]
        self, xyz: Any, /, *, units: UnitsSetting = None, up_axis: str | None = None, **fields: Any
    ) -> Labels:
        """Labels the points `xyz` (N, 3), which are in metres unless `units` says otherwise.

        Pass survey coordinates as float64. `fields` are the inputs, by name, with the values
        that a file would have: such as `intensity`, `return_number` and `number_of_returns` (N), or
        `rgb` and `normals` (N, 3). `withheld` and `classification` count as they do in a file.
        Others are passed over.
        """
        source, axis = ArrayCloud(xyz, fields), checked_axis(up_axis or self.up_axis)
        return self._label(source, True, Frame.of(source, units or self.units, axis, True))

    def predict_item(self, item: Scene) -> Labels:
        """Points outside a carved part get the code -1."""
        return self._label_scene(item, confidence=True)

    # Files

    @property
    def suffixes(self) -> Collection[str]:
        return self.reader.suffixes

    def inputs_among(self, paths: list[Path]) -> list[Path]:
        return self.reader.scans_among(paths)

    def output_name(self, source: Path) -> str:
        """A scan whose own format cannot be written becomes a PLY file."""
        return source.name if self.reader.can_write_like(source) else f"{source.stem}.ply"

    def label_file(
        self,
        source: PathLike,
        target: PathLike,
        context: Iterable[Columns] = (),
        watch: Callable[[Frame], Watcher] | None = None,
    ) -> int:
        """Write a labelled copy of a scan, in the format of `target`. Returns its points.

        `context` has points that adjoin it, as chunks of columns with the same names and units.
        """
        check_unchanged = watching_for_change(Path(source).expanduser())
        file, target = self.reader.open(source), Path(target)
        check_labelling(file, target, self._coder().possible_codes, self.confidence)
        self._category_of(file)
        frame = self.frame_of(file)
        hardware.reuse_freed_memory()
        with scratch_folder(target) as file.scratch:
            found = self._label(file, self.confidence, frame, context, watch and watch(frame))
            codes, confidence = found.codes, found.confidence if self.confidence else None
            if file.holds_words and file.is_copied_to(target) and (words := self.spec.output_words):
                codes = np.array(
                    [words.get(code, "") for code in range(-1, max(words) + 1)], object
                )[codes + 1]
            write_labelled(file, target, codes, confidence, found.height, check_unchanged)
        return len(found.codes)

    def predict_file(self, source: PathLike, target: PathLike) -> int:
        return self.label_file(source, target)

    def batch(self, jobs: list[Job]) -> Batch:
        from .survey import Survey

        hardware.reuse_freed_memory()  # before the threads start, or each keeps its own heap
        return Survey(self, jobs)
