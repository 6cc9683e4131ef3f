"""Every shipped experiment trains: on real data, or on a small tree in its data set's layout."""

import csv
import json

import numpy as np
import plyfile
import pytest

import flexnet
from flexnet.data import read_cloud
from flexnet.data.clouds.layouts import SHAPENET_PARTS
from flexnet.models.guides import CurvesGuide, PointwiseGuide
from flexnet.store.checkpoint import load_checkpoint
from tests.commands import PHOTOS, SHORT, drawing, last_checkpoint, metrics, run

pytestmark = pytest.mark.usefixtures("undrawn")

RANDOM = np.random.default_rng(0)
SMALL = [*SHORT, "data.crop_points=500", "data.batch_size=2", "data.num_workers=0"]


def train(name, root, folder, *more):
    printed = run(
        "train",
        f"experiment={name}",
        *SMALL,
        *more,
        f"data.root={root}",
        f"output_dir={folder}/run",
    )
    with drawing(False):  # the run has drawn the same
        run("evaluate", f"ckpt={folder}/run/checkpoints/best.ckpt", f"output_dir={folder}/eval")
    assert metrics(folder / "eval")["confusion"] == metrics(folder / "run")["confusion"]
    return printed, {
        row["class"]: row["points"] for row in metrics(folder / "run")["classes"] if row["points"]
    }


def write_rows(path, *columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack(columns), "%.6f")


def write_ply(path, element, offset, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = dict(zip("xyz", (RANDOM.random((90, 3)) * 9 + offset).T, strict=True)) | fields
    records = np.rec.fromarrays(list(columns.values()), names=list(columns))
    plyfile.PlyData([plyfile.PlyElement.describe(records, element)]).write(path)


@pytest.mark.parametrize(("name", "classes"), [("lidarhd", 4), ("oakland", 5)])
def test_real_scans(real_data, tmp_path, name, classes):
    _, points = train(name, real_data / name, tmp_path)
    spec = flexnet.load(tmp_path / "run").spec
    labels = np.concatenate(
        [read_cloud(path)[spec.label_field] for path in (real_data / name / "test").iterdir()]
    )
    assert points == {name: np.isin(labels, codes).sum() for name, codes in spec.codes.items()}
    assert len(points) == classes


def test_lol(real_data, tmp_path):
    run("train", "experiment=lol", *SHORT, f"data.root={real_data}/lol", f"output_dir={tmp_path}")
    assert metrics(tmp_path)["input_psnr"] == pytest.approx(7.77, abs=0.01)


@pytest.mark.parametrize(
    ("preset", "guide"),
    [("experiment=paper", CurvesGuide), ("model=hdrnet_pointwise", PointwiseGuide)],
)
def test_the_published_forms(pairs, tmp_path, preset, guide):
    scores = []
    for steps in (1, 80):
        schedule = f"data.steps_per_epoch={steps}", "data.sample_size=32", "task.lr=0.002"
        folder = tmp_path / str(steps)
        run("train", *PHOTOS, preset, *schedule, f"data.root={pairs}", f"output_dir={folder}")
        scores.append(metrics(folder)["psnr"])
    model = load_checkpoint(folder).build_model()
    assert type(model.guides[0]) is guide and model.brightness is None
    # They start from random matrices, so worse than the input, and have to learn everything.
    assert scores[0] < metrics(folder)["input_psnr"] < scores[1] - 3


def test_s3dis(tmp_path):
    for area in (1, 5):
        room = tmp_path / f"s3dis/Area_{area}/office_36"
        write_rows(room / "office_36.txt", RANDOM.random((9, 6)))
        for name in ("wall_3", "wall_3 (1)", "stairs_1", "clutter_2"):
            write_rows(
                room / f"Annotations/{name}.txt",
                RANDOM.random((50, 3)),
                RANDOM.integers(256, size=(50, 3)),
            )
    (room / "Annotations/floor_1.txt").write_bytes(
        b"1 2 3 185\x00187 190\n\n1 2 3 103.0\x100000 5 6\n"
    )
    printed, points = train("s3dis", tmp_path / "s3dis", tmp_path)
    assert points == {"floor": 2, "wall": 50, "clutter": 100}
    assert "floor_1.txt, line 1" in printed and "floor_1.txt, line 3" in printed
    assert read_cloud(room / "Annotations").red[50:52].tolist() == [185, 103]
    assert 6e6 < sum(w.numel() for w in last_checkpoint(tmp_path / "run")["weights"].values()) < 8e6


def test_shapenetpart(tmp_path):
    root = tmp_path / "shapenet"
    shapes = {"train": ["00/a", "01/b"], "val": ["00/c"], "test": ["00/d", "00/e", "01/f"]}
    (root / "train_test_split").mkdir(parents=True)
    (root / "synsetoffset2category.txt").write_text(
        "".join(f"{name}\t{n:02}\n" for n, name in enumerate(SHAPENET_PARTS))
    )
    for split, names in shapes.items():
        (root / f"train_test_split/shuffled_{split}_file_list.json").write_text(
            json.dumps([f"shape_data/{n}" for n in names])
        )
        for name in names:
            parts = RANDOM.choice([0, 1, 2] if name.startswith("00") else [4, 5], 80)
            write_rows(root / f"{name}.txt", RANDOM.random((80, 3)), np.eye(3)[parts % 3], parts)
    train("shapenetpart", root, tmp_path)
    run(
        "predict",
        f"ckpt={tmp_path}/run/checkpoints/best.ckpt",
        f"input={root}/0*/[def].txt",
        f"output={tmp_path}/out",
    )
    scores = []
    for name, parts in zip(shapes["test"], [range(4), range(4), (4, 5)], strict=True):
        truth, found = np.loadtxt(tmp_path / f"out/{name}.txt", comments="//")[:, 6:].T
        assert set(found) <= set(parts)
        counts = [
            (((truth == p) & (found == p)).sum(), ((truth == p) | (found == p)).sum())
            for p in parts
        ]
        scores.append(100 * np.mean([both / either if either else 1 for both, either in counts]))
    assert metrics(tmp_path / "run")["miou"] == pytest.approx(np.mean(scores))
    assert metrics(tmp_path / "run")["category_miou"] == pytest.approx(
        (np.mean(scores[:2]) + scores[2]) / 2
    )


def test_semantickitti(tmp_path):
    for sequence in ("00", "08", "10", "11"):
        folder = tmp_path / "kitti/sequences" / sequence
        (folder / "velodyne").mkdir(parents=True)
        (RANDOM.random((80, 4)) * 5).astype("<f4").tofile(folder / "velodyne/000000.bin")
        if sequence != "11":
            (folder / "labels").mkdir()
            (np.uint32([10, 252, 60, 99] * 20) | 7 << 16).tofile(folder / "labels/000000.label")
    assert train("semantickitti", tmp_path / "kitti", tmp_path, "model=flexconv_small")[1] == {
        "car": 40,
        "road": 20,
    }
    with (tmp_path / "run/scores.csv").open() as file:
        assert [row["file"] for row in csv.DictReader(file)] == ["sequences/08/velodyne/000000.bin"]


def test_toronto3d(tmp_path):
    for number in range(1, 5):
        colors = dict(
            zip(
                ("red", "green", "blue"),
                RANDOM.integers(256, size=(3, 90), dtype=np.uint8),
                strict=True,
            )
        )
        scalars = {
            "scalar_Intensity": RANDOM.random(90),
            "scalar_Label": np.float32([0, number, 8] * 30),
        }
        write_ply(
            tmp_path / f"toronto/L00{number}.ply",
            "vertex",
            [627285, 4841948, 0],
            **colors,
            **scalars,
        )
    assert train("toronto3d", tmp_path / "toronto", tmp_path, "model=flexconv_paper")[1] == {
        "road marking": 30,
        "fence": 30,
    }


def test_dales(tmp_path):
    for split in ("train", "test"):
        labels = {"sem_class": np.int32([0, 1, 8] * 30), "ins_class": np.arange(90, dtype=np.int32)}
        write_ply(
            tmp_path / f"dales/{split}/5080.ply",
            "testing",
            0,
            intensity=np.arange(90, dtype=np.int32),
            **labels,
        )
    assert train("dales", tmp_path / "dales", tmp_path, "model=flexconv_small")[1] == {
        "ground": 30,
        "buildings": 30,
    }


@pytest.mark.parametrize("name", ["modelnet40", "modelnet40_short"])
def test_modelnet40(shapes, tmp_path, name):
    given = f"data.root={shapes}", f"output_dir={tmp_path}"
    run("train", f"experiment={name}", *SHORT, *given)
    assert [row["shapes"] for row in metrics(tmp_path)["classes"]] == [5, 5, 5]
    assert flexnet.load(tmp_path).spec.sizes == []
