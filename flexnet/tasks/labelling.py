"""Labels whole scans, tile by tile. Validation, evaluation and prediction all go through here."""

import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._files import PathLike
from .._terminal import track
from ..data.cloud_files.base import CloudFile
from ..data.cloud_files.reading import open_cloud
from ..data.cloud_files.writing import check_labelling, write_labelled
from ..data.scans.scene import Scene, Tile, plan_tiles
from ..data.scans.spec import ScanSpec
from ..data.scans.store import build_store
from ..errors import InputError, suggestion
from .checkpoint import Checkpoint

NO_CLASS = -1  # the code written for a point without coordinates


class Labelled(NamedTuple):
    records: np.ndarray  # see data/scans/store.py
    classes: np.ndarray  # (N) indices
    confidence: np.ndarray | None  # (N) the probability of that class


class ScanLabeller:
    """Runs `model`, on its own device, over scans of any size.

    Args:
        tile_points: about how many points a tile labels.
        overlap: the context that a tile reads around them, in voxels.
        memory_gb: what the network may use for one tile. Tiles shrink to fit.
        votes: average the probabilities of this many rotations about the vertical.
        confidence: also write each label's probability.
        category: the kind of object, for a model that takes one. Defaults to the folder's name.
    """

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
    ) -> None:
        for name, value in {
            "tile_points": tile_points,
            "memory_gb": memory_gb,
            "votes": votes,
        }.items():
            if not value > 0:
                raise InputError(f"{name}: expected a number above 0, got {value}.")
        if overlap < 0:
            raise InputError(f"overlap: expected 0 voxels or more, got {overlap}.")
        self.model, self.spec, self.category = model.eval(), spec, category
        self.tile_points, self.overlap, self.votes = tile_points, overlap, votes
        self.confidence = confidence
        self.device = next(model.parameters()).device
        point_bytes = getattr(model, "bytes_per_point", 2000) + 12 * len(spec.classes)
        self.most_points = max(1, int(memory_gb * 1e9 / point_bytes))

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, device: str | torch.device = "cpu", **settings: Any
    ) -> "ScanLabeller":
        model = checkpoint.expect("segmentation").build_model().to(device)
        return cls(model, ScanSpec(**checkpoint.preprocessing), **settings)

    def plan(self, scene: Scene) -> list[Tile]:
        return plan_tiles(scene, self.tile_points, self.overlap, self.most_points)

    def _logits(self, points: Tensor, features: Tensor, vote: int) -> Tensor:
        if vote:
            angle = 2 * math.pi * vote / self.votes + 0.3  # off the right angles, for new voxels
            cos, sin = math.cos(angle), math.sin(angle)
            turn = points.new_tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
            points = points @ turn
            if span := self.spec.channels.get("normals"):
                features = features.clone()
                features[:, span][:, :3] = features[:, span][:, :3] @ turn.float()
        offsets = torch.tensor([0, len(points)], device=self.device)
        return self.model(points, features, offsets).float()

    @torch.no_grad()
    def label_tile(self, scene: Scene, tile: Tile) -> Labelled:
        records, own = tile.read(scene)
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        points = torch.from_numpy(records["xyz"].copy()).to(self.device, dtype)
        features = torch.from_numpy(scene.features(self.spec, records)).to(self.device)
        allowed = self.spec.categories[scene.category]["classes"] if scene.category else slice(None)
        scores = self._logits(points, features, 0)[:own, allowed]
        if self.votes > 1 or self.confidence:
            scores = scores.T.softmax(0).T
            for vote in range(1, self.votes):
                scores += self._logits(points, features, vote)[:own, allowed].T.softmax(0).T
        best, places = scores.max(1)
        classes = np.arange(len(self.spec.classes), dtype=np.uint8)[allowed][places.cpu().numpy()]
        confidence = (best / self.votes).cpu().numpy() if self.confidence else None
        return Labelled(records[:own], classes, confidence)

    def _category_of(self, file: CloudFile) -> str | None:
        known = self.spec.categories
        folders = {entry["folder"]: name for name, entry in known.items()}
        category = self.category or folders.get(file.path.absolute().parent.name)
        if known and category not in known:
            raise InputError(
                f"{file.path}: this model needs category=NAME. {suggestion(category, known)}"
            )
        return category if known else None

    def label_file(self, source: PathLike, target: PathLike) -> int:
        """Write a labelled copy of a scan, in the format of `target`. Returns its points."""
        file, target = open_cloud(source), Path(target)
        check_labelling(file, target, self.spec.output_codes, self.confidence)
        category, codes = self._category_of(file), np.array(self.spec.output_codes, np.int32)
        target.parent.mkdir(parents=True, exist_ok=True)
        # Beside the output, because the system's temporary folder is often small, or in memory.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
            file.scratch = Path(folder)
            store = build_store(file, self.spec, Path(folder))
            scene = Scene(str(file.path), store, category=category)
            scene.check_inputs(self.spec)
            labels = np.full(store.rows, NO_CLASS, np.int32)
            confidence = np.zeros(store.rows, np.float32) if self.confidence else None
            for tile in track(self.plan(scene), f"{file.path.name}: tiles"):
                done = self.label_tile(scene, tile)
                labels[done.records["row"]] = codes[done.classes]
                if confidence is not None:
                    confidence[done.records["row"]] = done.confidence
                del done
            write_labelled(file, target, labels, confidence)
        return store.rows
