"""Classification, regression and ONNX on real data: `python -m benchmarks.point_tasks`.

Its parts share the folder that `--work` names, and train what they do not find there.
"""

import argparse
import functools
import json
import logging
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import trimesh
from scipy.interpolate import LinearNDInterpolator
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from torch import Tensor, nn

import flexnet
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.models import PointNet2
from flexnet.ops.drop_ins.pointnet2_modules import PointnetSAModule
from flexnet.tasks import export_model

from .timing import HEADER, Case, measure, required_data, row

# For each class of objects: its label in Oakland, and the gap that parts two of them.
_OBJECTS = {
    "vegetation": (1, 0.7),
    "facade": (2, 1.5),
    "vehicle": (3, 0.6),
    "pole or wire": (4, 1.0),
}


class PapersPointNet2(nn.Module):
    """With the sizes that Qi et al. use on ModelNet40, for shapes of 1,024 points."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        first = PointnetSAModule([0, 64, 64, 128], 512, 0.2, 32)
        second = PointnetSAModule([128, 128, 128, 256], 128, 0.4, 64)
        self.levels = nn.ModuleList([first, second, PointnetSAModule([256, 256, 512, 1024])])
        hidden = nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU()
        self.head = nn.Sequential(*hidden, nn.Linear(256, num_classes))

    def forward(self, points: Tensor, features: Any, offsets: Tensor) -> Tensor:
        points, features = points.view(len(offsets) - 1, -1, 3), None
        for level in self.levels:
            points, features = level(points, features)
        return self.head(features[..., 0])


def command(name: str, *arguments: str) -> float:
    """Its seconds."""
    began = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name(name), *arguments], check=True)
    return time.perf_counter() - began


def trained(run: Path, *arguments: str) -> dict[str, Any]:
    if not (run / "metrics.json").exists():
        command("flexnet-train", "trainer=cpu", *arguments, f"output_dir={run}")
    return json.loads((run / "metrics.json").read_text())


def modelnet(work: Path) -> tuple[Path, Path]:
    """The shapes, and a run on them."""
    if not (shapes := work / "ModelNet40").exists():
        subprocess.run(
            [sys.executable, required_data() / "modelnet40/unpack.py", shapes], check=True
        )
    trained(work / "modelnet40_short", "experiment=modelnet40_short", f"data.root={shapes}")
    return shapes, work / "modelnet40_short"


def speed(work: Path) -> None:
    shapes, run = modelnet(work)
    clouds = [read_cloud(path).xyz for path in sorted(shapes.glob("*/test/*.ply"))[::77][:32]]
    ours, classes = flexnet.load(run), len(list(shapes.iterdir()))
    networks = {
        "PointNet++, the paper's": PapersPointNet2(classes),
        "`model=pointnet2`": PointNet2(3, classes, ours.spec.voxel_size, encoder_only=True),
    }
    ways: dict[str, Callable[[Any], Callable[[], Any]]] = {
        "32 shapes, a call for each": lambda model: lambda: [model(xyz) for xyz in clouds],
        "32 shapes in one call": lambda model: lambda: model(clouds),
    }
    print(HEADER)
    for title, way in ways.items():
        for name, network in networks.items():
            peer = {name: way(type(ours)(network, ours.spec))}
            print(row(measure(Case(title, None, way(ours), peer, None), 3)))
    given = f"ckpt={run}", f"output={work / 'classes.csv'}", "overwrite=true"
    for source in (next(shapes.glob("*/test/*")), shapes / "*/test/*", shapes):
        seconds = command("flexnet-predict", *given, f"input={source}")
        print(f"{source.relative_to(work)}: {seconds:.1f} s")


def meshes(work: Path) -> None:
    """Generated ones, as large as ModelNet's own files: 20,000 faces, and 0.8 MB."""
    (folder := work / "meshes").mkdir(parents=True, exist_ok=True)
    random, model = np.random.default_rng(0), flexnet.load(modelnet(work)[1])
    for number in range(200):
        ball = trimesh.creation.icosphere(5).apply_scale(random.uniform(0.2, 1, 3))
        ball.export(folder / f"{number}.off")
    paths = sorted(folder.iterdir())
    peer = {"trimesh, sampling alone": lambda: [trimesh.load_mesh(p).sample(2048) for p in paths]}
    ours = functools.partial(model.predict_files, folder, work / "meshes.csv", overwrite=True)
    print(HEADER, row(measure(Case("200 OFF files", None, ours, peer, None), 3)), sep="\n")


def _write_objects(root: Path) -> None:
    """Pieces of one class that lie apart. Those of Oakland's val and test scans are the test."""
    for path in sorted(required_data().glob("oakland/*/*.ply")):
        scan, split = read_cloud(path), "train" if path.parent.name == "train" else "test"
        for name, (label, gap) in _OBJECTS.items():
            xyz = scan.xyz[scan.label == label]
            pairs = cKDTree(xyz).query_pairs(gap, output_type="ndarray").T
            graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(xyz),) * 2)
            pieces = connected_components(graph, directed=False)[1]
            for piece in np.flatnonzero(np.bincount(pieces) >= 40):
                target = root / name / split / f"{path.stem}_{piece}.laz"
                write_cloud(target, Cloud(xyz[pieces == piece] + [5.9e5, 4.4e6, 0], None, {}))


def objects(work: Path) -> None:
    if not (root := work / "objects").exists():
        _write_objects(root)
    scores = trained(work / "objects_run", "task=classification", f"data.root={root}")
    print({key: scores[key] for key in ("accuracy", "mean_accuracy", "training_seconds")})


def _write_heights(root: Path) -> None:
    """Above the triangulated ground. Outside it, they are NaN."""
    for path in sorted(required_data().glob("lidarhd/*/*.laz")):
        scan = read_cloud(path)
        xyz = scan.xyz - scan.xyz.min(0)
        ground = xyz[scan.classification == 2]
        heights = xyz[:, 2] - LinearNDInterpolator(ground[:, :2], ground[:, 2])(xyz[:, :2])
        scan.fields["height"] = heights.astype(np.float32)
        write_cloud(root / path.parent.name / path.name, scan)


def _above_the_lowest(xyz: np.ndarray, radius: float = 5) -> np.ndarray:
    tree, parts = cKDTree(xyz[:, :2]), np.array_split(xyz, 1 + len(xyz) // 2000)
    around = (rows for part in parts for rows in tree.query_ball_point(part[:, :2], radius))
    return xyz[:, 2] - [xyz[rows, 2].min() for rows in around]


def heights(work: Path) -> None:
    if not (root := work / "heights").exists():
        _write_heights(root)
    run, errors = work / "heights_run", []
    scores = trained(run, "task=regression", f"data.root={root}", "data.label_field=height")
    for scan in map(read_cloud, root.glob("test/*.laz")):
        errors.append(_above_the_lowest(scan.xyz) - scan.height)
    print({key: scores[key] for key in ("rmse", "mae", "r2", "training_seconds")})
    print(f"The lowest point within 5 m: RMSE {np.nanmean(np.concatenate(errors) ** 2) ** 0.5:.3f}")


def _session(run: Path) -> tuple[Any, dict[str, Any]]:
    export_model(run, path := run.with_suffix(".onnx"), overwrite=True)
    session = onnxruntime.InferenceSession(path)
    facts = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(value) for key, value in facts.items()}


def _scans_in_onnx(run: Path) -> None:
    (session, facts), model = _session(run), flexnet.load(run)
    for path in sorted(required_data().glob("lidarhd/test/*.laz")):
        scan = read_cloud(path)
        xyz = (scan.xyz - scan.xyz.mean(0)).astype(np.float32)
        for count in (1000, 50_000):
            rows = np.sort(np.abs(xyz[:, :2]).max(1).argsort()[:count])
            fields = {name: scan[name][rows] for name in facts["features"]}
            given = {"points": xyz[rows], "features": np.array([*fields.values()], np.float32).T}
            began, (outputs,) = time.perf_counter(), session.run(None, given)
            took, answer = time.perf_counter() - began, model(xyz[rows], **fields)
            if "codes" in facts:
                same = np.take(facts["codes"], outputs.argmax(1)) == answer.codes
            else:
                same = np.abs(outputs[:, 0] - answer["height"]) < 0.01
            print(f"| {run.name} | {path.stem} | {count:,} | {same.mean():.2%} | {took:.2f} s |")


def onnx(work: Path) -> None:
    given = f"data.root={required_data() / 'lidarhd'}", "trainer.max_epochs=1"
    trained(work / "lidarhd_run", "experiment=lidarhd", *given)
    for run in filter(Path.exists, (work / "lidarhd_run", work / "heights_run")):
        _scans_in_onnx(run)
    shapes, run = modelnet(work)
    session, model, random = _session(run)[0], flexnet.load(run), np.random.default_rng(0)
    clouds = [read_cloud(path).xyz for path in sorted(shapes.glob("*/test/*.ply"))[::8]]
    for count in (1000, 50_000):  # the larger ones are the points again and again, with noise
        sized = (np.resize(xyz, (count, 3)) + random.normal(0, 0.005, (count, 3)) for xyz in clouds)
        same = [
            session.run(None, {"points": xyz})[0].argmax() == model(xyz).index
            for xyz in map(np.float32, sized)
        ]
        print(f"| {run.name} | {len(same)} shapes | {count:,} | {np.mean(same):.2%} | |")


def main() -> None:
    parts = {part.__name__: part for part in (speed, meshes, objects, heights, onnx)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--work", type=Path, default=Path("outputs/benchmarks/point_tasks"))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.only:
        parts[name](options.work)


if __name__ == "__main__":
    main()
