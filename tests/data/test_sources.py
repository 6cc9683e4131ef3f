"""Class names, label maps and output codes, and learning from several sources."""

import numpy as np
import pytest
import torch

import flexnet
from flexnet.data import Cloud, CloudData, write_cloud
from flexnet.data.clouds.labels import LabelMap
from flexnet.data.clouds.streets import street_scene
from flexnet.errors import InputError
from flexnet.tasks import evaluate
from flexnet.tasks.segmentation.losses import cross_entropy
from tests.commands import SCANS, metrics, run

pytestmark = pytest.mark.usefixtures("undrawn")

# The street's ground, building, vegetation, car and pole, as two surveys would code them.
CODES = {"north": np.uint8([0, 2, 6, 1, 1, 9]), "south": np.uint8([0, 6, 2, 5, 7, 9])}
SOURCES = (
    "{north:{root:north,label_map:{2:ground,6:building,1:[tree,car]}},"
    "south:{root:south,label_field:kind,label_map:{6:ground,2:building,5:tree,7:car}}}"
)


@pytest.fixture(scope="module")
def surveys(tmp_path_factory):
    root = tmp_path_factory.mktemp("surveys")
    for seed, name in enumerate(["north/a", "north/b", "south/train/a", "south/val/a"]):
        cloud, source = street_scene(seed, 4), name.partition("/")[0]
        fields = {"label" if source == "north" else "kind": CODES[source][cloud.label]}
        write_cloud(root / f"{name}.ply", Cloud(cloud.xyz, None, fields))
    return root


def test_one_run_learns_from_sources_whose_codes_clash(surveys, tmp_path):
    arguments = f"data.sources={SOURCES}", "data.output_codes={ground:20,building:60}", "logger=csv"
    run(
        "train",
        *SCANS,
        "data.steps_per_epoch=100",
        f"data.root={surveys}",
        *arguments,
        f"output_dir={tmp_path}",
    )
    model, cloud = flexnet.load(tmp_path), street_scene(9, 4)
    assert model.spec.class_names == ["ground", "building", "tree", "car"]
    codes = model(cloud.xyz).codes
    assert set(codes) == {20, 60, 5, 7}
    for label, code in [(1, 20), (2, 60)]:  # each survey has the other's code for these two
        assert np.mean(codes[cloud.label == label] == code) > 0.8
    assert evaluate(tmp_path).confusion == metrics(tmp_path)["confusion"]
    north = {"root": surveys / "north", "label_map": {2: "ground", 6: "building"}}
    assert evaluate(tmp_path, north).scores["accuracy"] > 80


def test_a_label_map_against_a_plain_loop():
    random = np.random.default_rng(0)
    for _ in range(20):
        codes = {name: random.choice(9, random.integers(4), replace=False) - 2 for name in "abcd"}
        labels = LabelMap({name: group.tolist() for name, group in codes.items()})
        given, predicted = random.integers(-3, 9, 50), random.integers(4, size=50)
        sets = [[at for at, group in enumerate(codes.values()) if code in group] for code in given]
        assert [row.nonzero()[0].tolist() for row in labels.candidates(given)] == sets
        assert labels.indices(given).tolist() == [s[0] if len(s) == 1 else -1 for s in sets]
        truth = [p if p in s else [*s, -1][0] for s, p in zip(sets, predicted, strict=True)]
        assert labels.truth(given, predicted).tolist() == truth


def test_the_loss_of_a_set_is_that_of_its_summed_probability():
    probabilities = torch.tensor([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7], [0.3, 0.3, 0.4]])
    candidates = torch.tensor([[0, 1, 1], [1, 0, 0], [0, 0, 0]]).bool()
    loss = cross_entropy(
        probabilities.log().T, torch.tensor([-1, 0, -1]), candidates, torch.ones(3), 0
    )
    assert float(loss) == pytest.approx(-(np.log(0.5) + np.log(0.1)) / 2)


def test_a_sources_weight_sets_how_often_it_is_visited(surveys):
    sources = {
        "north": {"root": "north", "label_map": {2: "a", 6: "a"}},
        "south": {
            "root": "south",
            "label_field": "kind",
            "label_map": {2: "b", 6: "b"},
            "weight": 18,
        },
    }
    data = CloudData(
        surveys, sources=sources, output_codes={"a": 1, "b": 2}, crop_points=50, rare_share=0
    )
    data.prepare()
    from_south = [int(data.samples[n]["labels"].max()) for n in range(200)]
    assert np.mean(from_south) == pytest.approx(0.9, abs=0.07)  # north has twice the points


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": ["ground", "tree"]}, "names but no codes"),
        ({"classes": ["ground", "tree"], "label_map": {2: "grund"}}, "Did you mean ground"),
        ({"label_map": {"ground": 2, "tree": 1}}, "expected codes with their classes"),
        ({"label_map": {2: "ground", 1: ["tree", "car"]}}, "No code means tree alone"),
        ({"output_codes": {"class 3": 1}}, "is not a class"),
        ({"sources": {"a": {"rot": "."}}}, "data.sources.a.rot is not a setting"),
        (
            {"sources": {"a": {"label_map": {2: "ground"}}, "b": {"label_map": {2: "roof"}}}},
            "both be written as 2",
        ),
    ],
)
def test_mistakes_are_named(surveys, settings, message):
    with pytest.raises(InputError, match=message):
        CloudData(surveys / "north", voxel_size=1, **settings).prepare()
