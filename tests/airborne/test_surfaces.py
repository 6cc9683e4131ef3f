"""The checks on whole surfaces, on made-up answers of the network."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import flexnet
from flexnet.airborne.surfaces.pieces import pieces_of
from flexnet.airborne.surfaces.stage import SurfaceChecks

OTHER, GROUND, VEGETATION, BUILDING, LOW_NOISE, WATER, WIRE, BRIDGE = 0, 1, 2, 3, 4, 6, 7, 9
each_seed = pytest.mark.parametrize("seed", range(3))


@pytest.fixture(scope="module")
def checked():
    spec = flexnet.load("airborne").spec

    def check(xyz, classes, confidence=0.8, second=VEGETATION):
        scores, classes = np.zeros((len(xyz), 10), np.float32), classes.astype(np.uint8)
        scores[np.arange(len(xyz)), second] = 1 - confidence
        scores[np.arange(len(xyz)), classes] = confidence
        SurfaceChecks().check(xyz + [7e5, 6e6, 300], scores, classes, spec)
        return classes

    return check


def land(seed, width=100, density=2, slope=0.0):
    random = np.random.default_rng(seed)
    xyz = random.uniform(-width / 2, width / 2, (int(density * width**2), 3))
    xyz[:, 2] = slope * xyz[:, 0] + random.normal(0, 0.02, len(xyz))
    return xyz


@each_seed
def test_pieces_are_scipys_components(seed):
    random = np.random.default_rng(seed)
    table, is_joined = random.integers(-1, 2000, (2000, 3)), random.random((2000, 3)) < 0.25
    rows, columns = np.nonzero(is_joined & (table >= 0))
    graph = coo_array((np.ones(len(rows)), (rows, table[rows, columns])), (2000, 2000))
    count, expected = connected_components(graph, directed=False)
    found = pieces_of(table, is_joined)
    assert 1 < count == len(set(found)) == len(set(zip(found, expected, strict=True)))


@each_seed
@pytest.mark.parametrize("slope", [0, 0.8])
def test_ground_in_a_crown_is_dropped_and_nothing_else(checked, seed, slope):
    xyz = land(seed, slope=slope)
    away = np.hypot(*xyz[:, :2].T)
    xyz, away = xyz[(away < 1.7) | (away > 6)], away[(away < 1.7) | (away > 6)]
    xyz[away < 2, 2] += 7
    found = checked(xyz, np.full(len(xyz), GROUND), confidence=0.99)
    np.testing.assert_array_equal(found, np.where(away < 2, VEGETATION, GROUND))


def under_trees(xyz, seed):
    """The points and classes of that ground, and of a canopy over it."""
    crowns = xyz.repeat(5, axis=0) + np.random.default_rng(seed).uniform(
        [-0.5, -0.5, 8], [0.5, 0.5, 20], (5 * len(xyz), 3)
    )
    classes = np.repeat([GROUND, VEGETATION], [len(xyz), len(crowns)])
    return np.concatenate([xyz, crowns]), classes


@each_seed
@pytest.mark.parametrize("slope", [0, 0.6])
def test_a_doubtful_hump_is_dropped_under_trees_and_stays_in_the_open(checked, seed, slope):
    xyz = land(seed, 60, slope=slope)
    lift = (3.2 - 0.8 * np.hypot(*xyz[:, :2].T)).clip(0)  # it leads up without a step
    xyz[:, 2] += lift
    confidence = np.where(lift > 0, 0.6, 0.98)
    assert (checked(xyz, np.full(len(xyz), GROUND), confidence) == GROUND).all()
    wood, classes = under_trees(xyz, seed)
    second = GROUND + VEGETATION - classes
    np.testing.assert_array_equal(checked(wood, classes, 0.98, second), classes)
    confidence = np.append(confidence, np.full(5 * len(xyz), 0.98))
    found = checked(wood, classes, confidence, second)[: len(xyz)]
    assert (found[lift > 2] == VEGETATION).all() and (found[lift == 0] == GROUND).all()


@each_seed
def test_a_wooded_ridge_stays_where_little_of_the_ground_is_sure(checked, seed):
    xyz = land(seed, 80, 0.5)
    xyz[:, 2] -= 0.5 * np.abs(xyz[:, 0])
    wood, classes = under_trees(xyz, seed)
    confidence = np.where((np.arange(len(wood)) % 25 == 0) | (classes != GROUND), 0.98, 0.7)
    found = checked(wood, classes, confidence, GROUND + VEGETATION - classes)
    np.testing.assert_array_equal(found, classes)


@each_seed
def test_steep_ground_with_few_returns_stays(checked, seed):
    xyz = land(seed, 200, 0.04, slope=1.0)
    xyz[:, 2] += 8 * np.sin(xyz[:, 1] / 20)
    assert np.mean(checked(xyz, np.full(len(xyz), GROUND)) == GROUND) > 0.99


@pytest.mark.parametrize("has_roof", [True, False])
def test_a_deep_pit_is_noise_only_under_a_roof(checked, has_roof):
    xyz = land(0)
    away = np.hypot(*xyz[:, :2].T)
    is_pit, is_roof = away < 1.5, (away >= 1.5) & (away < 8) & has_roof
    xyz[:, 2] += 6 * is_roof - 15 * is_pit
    given = np.where(is_roof, BUILDING, GROUND)
    np.testing.assert_array_equal(
        checked(xyz, given), np.where(is_pit & has_roof, LOW_NOISE, given)
    )


def test_the_land_above_a_cliff_stays(checked):
    xyz = land(0, 120)
    xyz[xyz[:, 0] > 40, 2] += 30
    assert (checked(xyz, np.full(len(xyz), GROUND), confidence=0.97) == GROUND).all()


@each_seed
def test_ledges_on_a_cliffs_face_stay(checked, seed):
    xyz = land(seed)
    xyz[xyz[:, 0] > 0, 2] += 30
    ledges = np.random.default_rng(seed).uniform([-0.5, -45, 4], [0, 45, 26], (40, 3))
    assert (checked(np.vstack([xyz, ledges]), np.full(len(xyz) + 40, GROUND)) == GROUND).all()


def test_the_middle_of_a_wide_roof_is_roof_and_a_courtyard_is_not(checked):
    xyz = land(0, 300, 0.5)
    inward = 110 - np.abs(xyz[:, :2]).max(1)
    classes = np.where((inward > 0) & (inward < 30), BUILDING, GROUND)
    for top, middle in ((inward > 0, BUILDING), (classes == BUILDING, GROUND)):
        found = checked(xyz + np.outer(top, [0, 0, 12]), classes, confidence=0.99)
        np.testing.assert_array_equal(found, np.where(inward > 30, middle, classes))


def test_the_only_ground_of_a_small_file_is_no_roof(checked):
    xyz = land(0, 20, 10)
    is_middle = np.abs(xyz[:, :2]).max(1) < 6
    assert (checked(xyz, np.where(is_middle, GROUND, BUILDING))[is_middle] == GROUND).all()


@each_seed
def test_a_terrace_is_ground_and_a_house_on_a_slope_is_not(checked, seed):
    """Both are level with the land behind them. Only the terrace is so along its sides too."""
    xyz = land(seed)
    x, y = xyz[:, :2].T
    is_top = (np.abs(x) < 10) & (np.abs(y) < 10)
    classes, second = np.where(is_top, BUILDING, GROUND), np.where(is_top, GROUND, VEGETATION)
    terrace = xyz + np.outer(x > -10, [0, 0, 4])
    assert np.mean(checked(terrace, classes, 0.7, second)[is_top] == GROUND) > 0.9
    np.testing.assert_array_equal(checked(terrace, classes, 0.97, second), classes)
    house = xyz + np.outer(np.where(is_top, 10, x), [0, 0, 0.4])
    assert np.mean(checked(house, classes, 0.7, second)[is_top] == BUILDING) > 0.85


@each_seed
@pytest.mark.parametrize("slope", [0, 0.5])
def test_a_close_call_is_ground_if_it_lies_on_sure_ground(checked, seed, slope):
    xyz = land(seed, slope=slope)
    kind = np.arange(len(xyz)) % 30  # 0 lies on the ground, 1 is above it, and 2 is another class
    xyz[kind == 1, 2] += 0.8
    classes = np.select([kind < 2, kind == 2], [VEGETATION, OTHER], GROUND)
    second = np.where(kind < 3, GROUND, VEGETATION)
    found = checked(xyz, classes, np.where(kind < 3, 0.7, 0.95), second)
    np.testing.assert_array_equal(found[kind > 0], classes[kind > 0])
    assert np.mean(found[kind == 0] == GROUND) > 0.99  # a slope seen from one side is damped
    np.testing.assert_array_equal(checked(xyz, classes, 0.7, second), classes)
    np.testing.assert_array_equal(checked(xyz, classes, 0.95, second), classes)


def test_a_doubtful_wire_stays_only_near_a_sure_one(checked):
    x = np.arange(60.0)
    xyz, classes = np.column_stack([x, 0 * x, 0 * x + 8]), np.full(60, WIRE)
    found = checked(xyz, classes, np.where(x < 20, 0.999, 0.7))
    assert (found[x < 25] == WIRE).all() and (found[x > 35] == VEGETATION).all()
    assert (checked(xyz, classes, 0.7) == VEGETATION).all()


@pytest.mark.parametrize("kind", [GROUND, WATER, BUILDING, BRIDGE])
@pytest.mark.parametrize("count", [1, 3, 500])
def test_a_scan_of_one_class_is_checked_without_an_error(checked, kind, count):
    found = checked(land(0, 20)[:count], np.full(count, kind))
    assert set(found) == {kind}
