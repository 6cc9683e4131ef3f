"""A scan is read in chunks: some points at a time, as a column for each field."""

from collections.abc import Iterator, Mapping

import numpy as np

Columns = Mapping[str, np.ndarray]
AXES = ("x", "y", "z")
CHUNK_POINTS = 1_000_000
HEIGHT_FIELD = "HeightAboveGround"  # as PDAL names it
OVERLAP_FIELD = "overlap_class"  # what the model found where a point keeps class 12; else 0


def chunk_sizes(count: int) -> Iterator[int]:
    yield min(count, CHUNK_POINTS)
    for first in range(CHUNK_POINTS, count, CHUNK_POINTS):
        yield min(CHUNK_POINTS, count - first)


def rows_of(columns: Columns, first: int, count: int) -> Columns:
    return {name: values[first : first + count] for name, values in columns.items()}
