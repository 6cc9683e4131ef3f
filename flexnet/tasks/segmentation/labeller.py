"""Labels whole scans, tile by tile. Validation, evaluation and prediction all go through here."""

import math
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..._files import PathLike
from ..._terminal import track
from ...data.scans.scene import Scene, Tile, plan_tiles
from ...data.scans.spec import ScanSpec
from ...data.scans.store import build_store
from ...errors import InputError, suggestion
from ...formats.clouds.arrays import ArrayCloud
from ...formats.clouds.base import CloudFile
from ...formats.clouds.writing import check_labelling, write_labelled
from ...models.protocols import KnowsItsMemory
from .. import hardware
from ..checkpoint import Checkpoint
from ..jobs import Summary
from ..predictor import Predictor
from .reader import ScanReader

NO_CLASS = -1  # the code written for a point without coordinates


class Labels(NamedTuple):
    """For each point, in the order given."""

    codes: np.ndarray  # (N) int32, the output code of its class; -1 without coordinates
    confidence: np.ndarray  # (N) float32, the probability of that class


class Labelled(NamedTuple):
    """For the points of one tile."""

    records: np.ndarray  # see data/scans/points.py
    classes: np.ndarray  # (N) indices
    confidence: np.ndarray | None  # (N) the probability of that class


class ScanLabeller(Predictor):
    """Runs `model`, on its own device, over scans of any size.

    Args:
        tile_points: about how many points a tile labels.
        overlap: the context that a tile reads around them, in voxels.
        memory_gb: what the network may use for one tile. Tiles shrink to fit.
        votes: average the probabilities of this many rotations about the vertical.
        confidence: also write each label's probability to files.
        category: the kind of object, for a model that takes one. Defaults to the folder's name.
    """

    task, spec_type, file_kind = "segmentation", ScanSpec, "cloud"
    spec: ScanSpec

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
        self.reader = ScanReader()

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, device: str | torch.device = "cpu", **settings: Any
    ) -> "ScanLabeller":
        labeller = super().from_checkpoint(checkpoint, device, **settings)
        labeller.reader = ScanReader(checkpoint)
        return labeller

    # Tiles

    def plan(self, scene: Scene) -> list[Tile]:
        return plan_tiles(scene, self.tile_points, self.overlap, self.most_points)

    def _logits(self, network: nn.Module, points: Tensor, features: Tensor, vote: int) -> Tensor:
        if vote:
            angle = 2 * math.pi * vote / self.votes + 0.3  # off the right angles, for new voxels
            cos, sin = math.cos(angle), math.sin(angle)
            turn = points.new_tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
            points = points @ turn
            if span := self.spec.channels.get("normals"):
                features = features.clone()
                features[:, span][:, :3] = features[:, span][:, :3] @ turn.float()
        offsets = torch.tensor([0, len(points)], device=self.device)
        return network(points, features, offsets).float()

    def label_tile(self, scene: Scene, tile: Tile, confidence: bool | None = None) -> Labelled:
        confidence = self.confidence if confidence is None else confidence
        records, own = tile.read(scene)
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        points = torch.from_numpy(records["xyz"].copy()).to(self.device, dtype)
        features = torch.from_numpy(scene.features(self.spec, records)).to(self.device)
        allowed = self.spec.categories[scene.category]["classes"] if scene.category else slice(None)
        with self.network() as network:
            scores = self._logits(network, points, features, 0)[:own, allowed]
            if self.votes > 1 or confidence:
                scores = scores.T.softmax(0).T
            for vote in range(1, self.votes):
                scores += (
                    self._logits(network, points, features, vote)[:own, allowed].T.softmax(0).T
                )
        best, places = scores.max(1)
        classes = np.arange(len(self.spec.classes), dtype=np.uint8)[allowed][places.cpu().numpy()]
        return Labelled(
            records[:own], classes, (best / self.votes).cpu().numpy() if confidence else None
        )

    # Arrays

    def _label_scene(self, scene: Scene, confidence: bool) -> Labels:
        """Without `confidence`, that array is empty."""
        rows, codes = scene.store.rows, np.array(self.spec.output_codes, np.int32)
        found = Labels(np.full(rows, NO_CLASS, np.int32), np.zeros(rows * confidence, np.float32))
        for tile in track(self.plan(scene), f"{Path(scene.name).name}: tiles"):
            done = self.label_tile(scene, tile, confidence)
            found.codes[done.records["row"]] = codes[done.classes]
            if confidence:
                found.confidence[done.records["row"]] = done.confidence
            del done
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

    def _label(self, source: CloudFile, confidence: bool) -> Labels:
        category = self._category_of(source)
        store = build_store(source, self.spec, source.scratch)
        scene = Scene(str(source.path), store, category=category)
        scene.check_inputs(self.spec)
        return self._label_scene(scene, confidence)

    def __call__(self, xyz: Any, /, **fields: Any) -> Labels:  # type: ignore[override]
        """Labels the points `xyz` (N, 3). Pass survey coordinates as float64.

        `fields` are the model's inputs, by name, with the values that a file would have: such as
        `intensity`, `return_number` and `number_of_returns` (N), or `rgb` and `normals` (N, 3).
        Those that the model does not take are passed over.
        """
        return self._label(ArrayCloud(xyz, fields), confidence=True)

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
        return source.name if self.reader.can_write_like(source) else f"{source.name}.ply"

    def label_file(self, source: PathLike, target: PathLike) -> int:
        """Write a labelled copy of a scan, in the format of `target`. Returns its points."""
        file, target = self.reader.open(source), Path(target)
        check_labelling(file, target, self.spec.output_codes, self.confidence)
        self._category_of(file)
        target.parent.mkdir(parents=True, exist_ok=True)
        # Beside the output, because the system's temporary folder is often small, or in memory.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
            file.scratch = Path(folder)
            found = self._label(file, self.confidence)
            write_labelled(file, target, found.codes, found.confidence if self.confidence else None)
        return len(found.codes)

    def predict_file(self, source: PathLike, target: PathLike) -> int:
        return self.label_file(source, target)

    def predict_files(self, input: PathLike, output: PathLike, overwrite: bool = False) -> Summary:
        hardware.reuse_freed_memory()
        return super().predict_files(input, output, overwrite)
