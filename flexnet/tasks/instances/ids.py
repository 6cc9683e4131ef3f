"""Gives an object the same id in every block, file and rank that sees it, without their talking.

Each point has a lot, which follows from its place. An object is named after its point with the
lowest: the id is that point's row in the whole survey. So two blocks agree as often as they agree
on a point of the object (MinHash).
"""

import numpy as np
import torch

from ... import ops
from ...errors import InputError
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import CHUNK_POINTS
from ...formats.clouds.fields import find
from ...formats.clouds.object_ids import beside_own
from ...inference.blocks import BlockPoints
from ...survey.blocks import lots_of
from ...survey.mosaic import Mosaic
from ...survey.records import take_records
from ...survey.tiles import Tile

NO_OBJECT = np.uint32(0)
_LEAST_PER_VOXEL = 1.5  # points. A sparser sample has lost the shapes of objects.


def _survey_rows(block: BlockPoints, rows: np.ndarray) -> np.ndarray:
    if not isinstance(store := block.area.store, Mosaic):
        return rows.astype(np.int64)
    shifts = np.array([tile.first_row or 0 for tile in store.tiles]) - store.first_rows
    return rows + shifts.take(store.tile_numbers(rows))


def ids_of(block: BlockPoints, objects: np.ndarray) -> np.ndarray:
    """(N) uint32, for its points' `objects` (N), which count from 0, with -1 for none."""
    records = take_records(block.records, members := np.flatnonzero(objects >= 0))
    lots = (lots_of(records["xyz"]) * 2**30).astype(np.int64)
    lowest = np.full(objects.max(initial=-1) + 2, 2**62)  # the last is for none, and gives 0
    np.minimum.at(lowest, objects[members], lots << 32 | _survey_rows(block, records["row"]) + 1)
    return lowest.astype(np.uint32).take(objects)


def nearest_rows(known: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """(N): for each of `xyz` (N, 3), the nearest of the `known` points."""
    return ops.KnnIndex(torch.from_numpy(known)).query(torch.from_numpy(xyz), 1)[1][:, 0].numpy()


def counted_from_one(ids: np.ndarray, tile: Tile | None) -> np.ndarray:
    """Renumbers a scan's `ids` (N) in place, without gaps, unless other files may share them."""
    if len(ids) == 0 or (tile and tile.neighbors):
        return ids
    parts = np.array_split(ids, 1 + len(ids) // CHUNK_POINTS)
    distinct = np.unique(np.concatenate([[NO_OBJECT], *map(np.unique, parts)]))
    first = (tile and tile.first_row) or 0
    for part in parts:
        part[:] = np.where(part, first + np.searchsorted(distinct, part), NO_OBJECT)
    return ids


def field_for(scan: CloudFile, name: str) -> str:
    """What the ids are called in its copy. A field of its own with that `name` stays."""
    is_ours = scan.las_origin and scan.is_ours(name)  # no other format can tell
    is_taken = find(scan.fields, name) and not is_ours
    if (second := beside_own(name)) not in scan.fields:
        return second if is_taken else name
    if (dtype := next(scan.chunks())[second].dtype).itemsize < 8 and dtype != np.uint32:
        raise InputError(f"{scan.path} has a field {second} of its own, as {dtype}. Rename it.")
    return second


def sample_to_group(block: BlockPoints) -> BlockPoints:
    """The block itself; or, where its ground is too dense for that, one sample for all of it."""
    seen = block.shared_sample()
    if block.block and block.block.parts > 2:
        voxels = ops.voxel_clusters(torch.from_numpy(seen.xyz), seen.spec.voxel_size)[1][-1]
        if len(seen.records) < _LEAST_PER_VOXEL * voxels:
            raise InputError(
                f"A block with whole objects needs {block.block.parts} times the memory that it "
                "has. Raise memory_gb."
            )
    return seen
