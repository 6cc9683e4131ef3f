"""A model file lists its stages. A user can change them, and they count as part of the job."""

import numpy as np
import pytest

import flexnet
from flexnet.airborne.map.stage import MapStage
from flexnet.data import read_cloud
from flexnet.errors import InputError
from flexnet.store.checkpoint import load_checkpoint
from tests.commands import AWKWARD, run

CONTROL = AWKWARD / "control_metres.las"


def test_the_file_decides_the_stages_and_not_its_roles_or_its_path(tmp_path, monkeypatch):
    checked, xyz = [], read_cloud(CONTROL).xyz
    monkeypatch.setattr(MapStage, "refine", lambda self, *_: checked.append(self))
    checkpoint = load_checkpoint("airborne")
    checkpoint.preprocessing["stages"] = {"vegetation_tiers": {"heights": [0, 99]}}
    checkpoint.save_model(tmp_path / "copy.safetensors")
    copy = flexnet.load(tmp_path / "copy.safetensors")
    assert set(copy(xyz).codes) & {4, 5} == {4} and not checked
    assert copy.preserved == flexnet.load("airborne").preserved
    flexnet.load("airborne", stages={"map": {"water": 0.1}})(xyz)
    assert checked == [MapStage(water=0.1)]


def test_stages_are_turned_off_and_make_outputs_stale(tmp_path):
    job = (
        "ckpt=airborne",
        f"input={CONTROL}",
        f"output={tmp_path}/a.las",
        "vegetation_heights=[1,8]",
    )
    assert "1 written" in run("predict", *job) and "1 skipped" in run(
        "predict", *job, "stages=true"
    )
    tiered = read_cloud(tmp_path / "a.las").classification
    assert "1 written" in run("predict", *job, "stages.vegetation_tiers=false")
    plain = read_cloud(tmp_path / "a.las").classification
    assert (tiered != plain).any() and np.array_equal(
        np.where(np.isin(tiered, [3, 4]), 5, tiered), plain
    )
    assert "1 written" in run("predict", *job, "stages=false")


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ({"surface": False}, "Did you mean surfaces"),
        ({"surfaces": "no"}, "expected false or its settings"),
        ({"second_look": {"dept": 2}}, "Did you mean depth"),
        ({"map": {"water": 80}}, "stages.map.water: expected a share from 0 to 1"),
        ({"map": {"weights": "airborne"}}, "is not from experiment=airborne_map"),
    ],
)
def test_mistakes_in_stages(stages, message):
    with pytest.raises(InputError, match=message):
        flexnet.load("airborne", stages=stages)
