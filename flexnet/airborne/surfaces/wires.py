"""Finds the branches that the network took for wires or towers."""

import numpy as np
import torch

from ... import ops
from ...data.clouds.spec import ScanSpec

LINE_CLASSES = "wire", "tower"
_SURE = 0.98  # as the network is of a line wherever that hangs free
_REACH = 8.0  # metres from such a point, within which a line may pass through a crown


def drop_lone_wires(
    xyz: np.ndarray, scores: np.ndarray, classes: np.ndarray, spec: ScanSpec
) -> None:
    """Doubtful points of a line, with no sure one nearby, get the network's next choice."""
    kinds = [at for at, name in enumerate(spec.class_names) if name in LINE_CLASSES]
    if len(rows := np.flatnonzero(np.isin(classes, kinds))) == 0:
        return
    points, others = torch.from_numpy(xyz[rows]), scores[rows]
    sure = ops.KnnIndex(points[others[:, kinds].sum(1) > _SURE])
    is_lone = sure.query(points, 1, _REACH)[1][:, 0].numpy() < 0
    others[:, kinds] = -1
    classes[rows[is_lone]] = others[is_lone].argmax(1)
