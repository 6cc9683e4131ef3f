"""The ready model's water and decks, on land that shares no code with what it learnt from."""

from collections import Counter

import numpy as np
import pytest

import flexnet
from benchmarks.airborne_lowland import flat_land
from flexnet.airborne.adapter import AirborneAdapter
from flexnet.airborne.map.stage import MapStage
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.data.clouds.settings import ScanSettings
from flexnet.data.clouds.spec import ScanSpec
from flexnet.pretrained import MAP_FILE
from flexnet.store.checkpoint import load_checkpoint
from tests.commands import AWKWARD, ROOT, run

GROUND, WATER, DECK = 2, 9, 17
ORIGIN = np.array([7e5, 6e6, 300])
each_seed = pytest.mark.parametrize("seed", range(2))


@pytest.fixture(scope="module")
def model():
    return flexnet.load("airborne")


def meadow(seed, length, width, density):
    """The generator, and points (N, 3) around 0."""
    random = np.random.default_rng(seed)
    xyz = random.uniform(-0.5, 0.5, (int(length * width * density), 3)) * [length, width, 0]
    xyz[:, 2] = 0.1 * np.sin(xyz[:, 0] / 11) * np.sin(xyz[:, 1] / 7)
    xyz[:, 2] += random.normal(0, 0.03, len(xyz))
    return random, xyz


def lake(seed, length=120):
    """Points, and how far each is from the shore. A fifth of the pulses on the water return."""
    random, xyz = meadow(seed, length, 120, 3)
    out = np.hypot((np.abs(xyz[:, 0]) - length / 2 + 60).clip(0), xyz[:, 1]) - 35
    level = random.normal(0, 0.02, len(xyz))
    xyz[:, 2] = np.where(out < 0, level, xyz[:, 2] * out.clip(max=1) + 2 * np.tanh(out / 8))
    is_seen = (out >= 0) | (random.random(len(xyz)) < 0.2)
    return xyz[is_seen] + ORIGIN, out[is_seen]


@each_seed
def test_a_lake_is_water_and_its_banks_are_not(model, seed):
    xyz, out = lake(seed)
    codes = model(xyz).codes
    assert np.mean(codes[out < 0] == WATER) > 0.9 and np.mean(codes[out > 1] == GROUND) > 0.999


@pytest.mark.parametrize("seed", range(6))
def test_flat_land_is_dry(model, seed):
    assert np.isin(model(flat_land(seed, 250)).codes, (WATER, DECK)).mean() <= 0.001


@each_seed
def test_a_street_over_a_canal_that_returns_little_is_a_deck(model, seed):
    random, xyz = meadow(seed, 120, 80, 6)
    x, y = np.abs(xyz[:, :2].T)
    xyz[:, 2] += 0.8 * np.exp(-np.square(y / 12) - np.square((x - 4).clip(0) / 6))
    is_dry = (y > 7) | (x < 4)
    xyz[~is_dry, 2] = random.normal(-1.5, 0.02, (~is_dry).sum())
    is_seen = is_dry | (random.random(len(xyz)) < 0.02)
    codes, x, y = model(xyz[is_seen] + ORIGIN).codes, x[is_seen], y[is_seen]
    assert np.mean(codes[(y < 6) & (x < 4)] == DECK) > 0.8
    assert np.mean(codes[y > 10] == GROUND) > 0.999


def test_its_answer_does_not_depend_on_blocks_or_files(tmp_path, monkeypatch):
    xyz, _ = lake(0, length=600)
    xyz, seen = xyz.round(3), []

    def note_odds(self, view, prediction, refine=MapStage.refine):
        prediction.classes[:] = view.block.spec.class_with("ground")
        refine(self, view, prediction)
        is_own = np.isin(
            view.xyz[:, 1] + 1e3 * view.xyz[:, 0], view.block.xyz[: view.block.own] @ [1e3, 1, 0]
        )
        seen.append(np.column_stack([view.xyz, prediction.probabilities[6]])[is_own])

    def odds(source, tile_points):
        seen.clear()
        settings = {"stages": {"map": {"water": 1, "decks": 1}}, "tile_points": tile_points}
        flexnet.load("airborne", **settings).predict_files(
            tmp_path / source, tmp_path / f"{source}_out"
        )
        table = np.concatenate(seen)
        return len(seen), table[np.lexsort(table[:, :3].round(3).T), 3]

    monkeypatch.setattr(MapStage, "refine", note_odds)
    write_cloud(tmp_path / "whole/a.ply", Cloud(xyz, None, {}))
    strip = (xyz[:, 0] + 0.5 * xyz[:, 1]) // 70
    for number in np.unique(strip):
        write_cloud(tmp_path / f"strips/{number:.0f}.ply", Cloud(xyz[strip == number], None, {}))
    (few, whole), (many, parts) = odds("whole", 10**6), odds("strips", 20_000)
    is_likely = np.maximum(whole, parts) > 0.2
    assert few == 1 and many > 6 and is_likely.sum() > 5000
    np.testing.assert_allclose(parts[is_likely], whole[is_likely], atol=1e-3)


def test_a_model_that_was_adapted_before_the_map_gets_it():
    older = flexnet.load(ROOT / "tests/release/v0.3.0/airborne.safetensors")
    assert older.stages["map"] == MapStage(ground=0) and not older.stages["surfaces"].wires


@pytest.mark.parametrize(("code", "changed"), [(9, None), (17, "decks"), (14, "wires"), (6, None)])
def test_what_a_user_paints_outweighs_the_stages(model, code, changed):
    spec = ScanSpec(0.5, [])
    counts = Counter({0: 9000, 2: 500, code: 500})
    AirborneAdapter().adapt(spec, model.spec, counts, ScanSettings(), True)
    for name in ("water", "decks"):
        assert (spec.stages["map"][name] < getattr(MapStage, name)) == (name == changed)
    assert spec.stages["surfaces"]["wires"] == (changed != "wires")


def test_its_experiment_trains_weights_that_the_stage_takes(real_data, tmp_path):
    few = "lidarhd", "plants_in_1", "ground_in_1", "campus", "corridor", "towers_in_1", "roofs_in_1"
    few = [f"data.sources.{name}=null" for name in few]
    short = "trainer.max_epochs=1", "data.steps_per_epoch=2", "data.batch_size=2", "logger=csv"
    paths = f"data.root={real_data}", f"output_dir={tmp_path}/run"
    run("train", "experiment=airborne_map", *short, *few, *paths)
    assert load_checkpoint(tmp_path / "run").model == load_checkpoint(MAP_FILE).model
    load_checkpoint(tmp_path / "run").save_model(own := tmp_path / "own.safetensors")
    job = "ckpt=airborne", f"input={AWKWARD}/control_metres.las", f"output={tmp_path}/a.las"
    job += (f"stages.map.weights={own}",)
    assert "1 written" in run("predict", *job) and "1 skipped" in run("predict", *job)
    load_checkpoint(MAP_FILE).save_model(own)
    assert "1 written" in run("predict", *job)
    assert GROUND in read_cloud(tmp_path / "a.las").classification
