"""Deep noise misleads the network, which then looks again at the land around it."""

import numpy as np
from scipy.spatial import cKDTree

import flexnet
from flexnet.airborne.surfaces import stage
from flexnet.data import read_cloud
from flexnet.inference.cell_neighborhood import CellNeighborhood
from flexnet.tasks.segmentation.classifier import Classifier
from tests.survey.sites import village


def test_a_neighborhood_is_the_cells_in_reach_and_its_sample_is_thin():
    xyz = np.random.default_rng(0).uniform(-40, 40, (40_000, 3))
    cells = np.floor(xyz[:, :2] / 8)
    around, gaps = (
        CellNeighborhood(xyz, np.array([3, 77]), 0.5),
        cKDTree(cells[[3, 77]]).query(cells)[0],
    )
    assert np.array_equal(around.within(2.1), gaps <= 2.1)
    sample = around.sample(3.5)
    assert gaps[sample].max() <= 3.5
    assert 58 < sample.sum() / len(np.unique(cells[gaps <= 3.5], axis=0)) < 70


def test_only_the_land_around_deep_noise_is_labelled_again(monkeypatch):
    (xyz, truth), random = village(size=210, density=4), np.random.default_rng(0)
    anchor = xyz[truth == 2][np.abs(xyz[truth == 2, :2] - xyz[:, :2].min(0) - 30).sum(1).argmin()]
    blotch = anchor - [0, 0, 4] + random.normal(0, [2, 2, 0.2], (250, 3))
    shown, look = [], Classifier._predict

    def counted(self, points, inputs, chosen):
        shown.append(chosen.sum())
        return look(self, points, inputs, chosen)

    monkeypatch.setattr(Classifier, "_predict", counted)
    checked, check = [], stage.SurfaceChecks.check
    monkeypatch.setattr(
        stage.SurfaceChecks,
        "check",
        lambda self, xyz, *rest: (checked.append(len(xyz)), check(self, xyz, *rest)),
    )
    codes = flexnet.load("airborne")(np.vstack([xyz, blotch])).codes
    assert len(shown) > 1 and max(shown[1:]) < 0.3 * shown[0]
    assert checked == shown[:1]  # a lake or a roof is judged whole, and not by the part seen again
    is_above = (truth == 2) & (np.hypot(*(xyz - anchor)[:, :2].T) < 6)
    assert (codes[-250:] == 7).mean() > 0.95 and (codes[:-250][is_above] == 2).mean() > 0.97


def test_the_rest_of_a_blotch_does_not_become_ground(real_data):
    cloud = read_cloud(real_data / "awkward/low_blotches.laz")
    codes = flexnet.load("airborne", keep=[])(cloud.xyz).codes
    assert np.mean(codes[cloud["user_data"] == 7] == 7) > 0.98
