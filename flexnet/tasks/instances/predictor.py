"""A trained model of objects, on arrays and files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...batch.ledger import Job
from ...batch.runner import Runner
from ...formats.clouds.base import CloudFile
from ...formats.clouds.object_ids import INSTANCE_FIELD
from ...formats.clouds.writing import (
    check_adding,
    check_labelling,
    write_labelled,
    write_with_fields,
)
from ...inference.blocks import BlockPoints
from ...inference.point_predictor import PointPredictor
from ...inference.tiled_inference import Outputs
from ...survey.tiles import Tile
from .grouping import group
from .ids import NO_OBJECT, counted_from_one, field_for, ids_of, nearest_rows, sample_to_group
from .settings import ObjectSettings
from .votes import CHANNELS, Votes


@dataclass
class Objects:
    """For each point, in the order given.

    Attributes:
        ids: (N) uint32, its object, from 1; or 0 for none.
        codes: if the model has classes, (N) int32: the output code of its class, which all points
            of an object share; -1 for a point that is withheld or has no coordinates.
    """

    ids: np.ndarray
    codes: np.ndarray | None


def _classes_of(logits: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """(N): for a point of an object, the class that its points favour together."""
    sums = np.stack([np.bincount(objects + 1, column) for column in logits.T], axis=1)
    return np.where(objects < 0, logits.argmax(1), sums.argmax(1).take(objects + 1))


class ObjectFinder(PointPredictor[ObjectSettings]):
    """Tells objects apart in scans of any size. A file's copy gets the field `instance`.

    A call returns `Objects`.
    """

    task = "instances"
    settings_type = ObjectSettings
    gives_ids = True

    def objects_among(self, xyz: np.ndarray | Tensor, outputs: np.ndarray | Tensor) -> np.ndarray:
        """`group`, for points (N, 3) in metres, and the network's `outputs` for them."""
        points, settings = torch.as_tensor(xyz, device=self.device), self.settings
        votes = Votes.of(torch.as_tensor(outputs, device=self.device))
        options = settings.merge_distance, settings.least_share
        return group(points / self.spec.voxel_size, votes, *options).cpu().numpy()

    def predict_block(self, block: BlockPoints) -> Outputs:
        """Its "classes" are indices."""
        seen = sample_to_group(block)
        objects = self.objects_among(seen.xyz, outputs := self.outputs(seen))
        found = {"ids": ids_of(seen, objects)}
        if self.spec.classes:
            found["classes"] = _classes_of(outputs[:, CHANNELS:], objects)
        rows = slice(None) if seen is block else nearest_rows(seen.xyz, block.xyz)
        return {name: values[rows] for name, values in found.items()}

    def _blanks(self, scan: CloudFile | None) -> dict[str, Any]:
        return {"ids": NO_OBJECT} | ({"classes": np.int16(-1)} if self.spec.classes else {})

    def _check_writable(self, scan: CloudFile, job: Job) -> None:
        field_for(scan, INSTANCE_FIELD)
        if self.spec.classes:
            check_labelling(scan, job.target, self.spec.output_codes)
        else:
            check_adding(scan, job.target, [])

    def _result(self, outputs: Outputs, tile: Tile | None) -> Objects:
        codes = np.array([*self.spec.output_codes, -1], np.int32)
        classes = codes.take(outputs["classes"]) if self.spec.classes else None
        return Objects(counted_from_one(outputs["ids"], tile), classes)

    def _write(self, tile: Tile, found: Objects, runner: Runner, target: Path) -> None:
        assert tile.file is not None
        added = {field_for(tile.file, INSTANCE_FIELD): found.ids}
        if found.codes is None:
            write_with_fields(tile.file, target, added, tile.check_unchanged)
        else:
            write_labelled(tile.file, target, found.codes, None, added, tile.check_unchanged)
