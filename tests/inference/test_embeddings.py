"""A model's vector for each point."""

import numpy as np
import pytest
import torch

import flexnet
from flexnet.data import read_cloud
from flexnet.errors import InputError
from flexnet.models.folded import FoldedNet
from tests.commands import AWKWARD, street
from tests.survey.sites import village


def test_the_head_makes_the_labels_from_them_in_any_blocks(scan_run):
    cloud = street(9, density=12)
    model = flexnet.load(scan_run, tile_points=len(cloud.xyz) // 4)
    vectors, labels = model.features(cloud.xyz, rgb=cloud.rgb), model(cloud.xyz, rgb=cloud.rgb)
    assert vectors.dtype == np.float32 and len(vectors) == len(cloud.xyz)
    classes = model.model.head(torch.tensor(vectors)).argmax(1)
    assert len(classes.unique()) > 1
    assert (np.take(model.spec.output_codes, classes) == labels.codes).mean() > 0.999


def test_rows_stay_in_place_and_unseen_points_get_zeros():
    model, xyz = flexnet.load("airborne"), read_cloud(AWKWARD / "control_metres.las").xyz
    whole = model.features(xyz)
    odd = np.vstack([[np.nan] * 3, xyz[0] + [0, 0, 400], xyz[1] + 0.1, xyz]) / 0.3048
    found = model.features(odd, units="ft", withheld=np.arange(len(odd)) == 2)
    assert found[:3].any(1).tolist() == [False, True, False]
    assert np.median(np.abs(found[3:] - whole).max(1)) < 0.05 * whole.max()
    assert model.features(np.zeros((0, 3))).shape == (0, whole.shape[1])
    model.model = torch.nn.Linear(1, 1)
    with pytest.raises(InputError, match="Linear gives no features"):
        model.features(xyz)


def test_features_go_on_in_smaller_blocks_if_memory_runs_out(monkeypatch, warnings_logged):
    xyz, model = village(size=150, density=1)[0], flexnet.load("airborne", overlap=8)
    model.spec.context, features = 0, FoldedNet.features

    def limited(self, points, *more):
        if len(points) > 0.7 * len(xyz):
            raise MemoryError
        return features(self, points, *more)

    monkeypatch.setattr(FoldedNet, "features", limited)
    assert model.features(xyz).any(1).all() and "Out of memory" in warnings_logged[0]
