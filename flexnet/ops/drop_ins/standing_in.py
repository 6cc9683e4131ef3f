"""Puts flexnet's ops where other people's code looks for compiled packages."""

import importlib
import importlib.abc
import importlib.util
import sys
import warnings
from collections.abc import Collection
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, cast

import torch

from .._internal import checks
from . import (
    chamfer,
    chamfer_ext,
    graph_walks,
    knn_cuda,
    normals,
    pointnet2_batch,
    pointnet2_ext,
    pointnet2_modules,
    pointnet2_utils,
    pointops,
    pyg_lib,
    pytorch3d,
    simple_knn,
    torch_cluster,
    torch_scatter,
)
from .providing import MissingModules, provide, public, unserved

# Each package, and the module in it that only a real install has. Papers ship the sources alone.
_EXTENSIONS = {"pyg_lib": "", "torch_cluster": "", "pointnet2_ops": "_ext", "simple_knn": "_C"}
_EXTENSIONS |= dict.fromkeys(
    ["knn_cuda", "chamfer", "pointops", "torch_scatter", "pointnet2_batch_cuda", "pytorch3d"], ""
)
_PYG_FLAGS = [f"WITH_{n}" for n in ("FPS", "GRACLUS", "GRID_CLUSTER", "KNN", "NEAREST", "RADIUS")]
_CLUSTER_MODULES = "fps", "graclus", "grid", "knn", "nearest", "radius", "rw", "sampler"

_standing_in: set[str] = set()


def _is_installed(package: str) -> bool:
    """And can be imported. One that was built for another torch cannot."""
    if (spec := importlib.util.find_spec(package)) is None:
        return False
    if extension := _EXTENSIONS[package]:
        if not PathFinder.find_spec(extension, list(spec.submodule_search_locations or [])):
            return False
    elif spec.origin is None:  # a bare folder of that name
        return False
    return _imports(package, extension)


def _imports(package: str, extension: str = "") -> bool:
    try:
        importlib.import_module(f"{package}.{extension}" if extension else package)
    except Exception:  # such a package may raise anything
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
        return False
    return True


def _torch_cluster() -> None:
    functions = public(torch_cluster) | {
        name: getattr(graph_walks, name)
        for name in ("graclus_cluster", "neighbor_sampler", "random_walk")
    }
    for name in _CLUSTER_MODULES:
        provide(f"torch_cluster.{name}", functions)
    floats = [torch.half, torch.bfloat16, torch.float, torch.double]
    helpers = {
        "dtypes": [*floats, torch.int, torch.long],
        "floating_dtypes": floats,
        "grad_dtypes": [torch.half, torch.float, torch.double],
        "devices": [
            torch.device(name) for name in ["cpu", "cuda:0"][: 1 + torch.cuda.is_available()]
        ],
        "tensor": lambda x, dtype, device: (
            None if x is None else torch.tensor(x, dtype=dtype, device=device)
        ),
    }
    testing = provide("torch_cluster.testing", helpers)
    provide("torch_cluster", functions | {"testing": testing, "__version__": "1.6.3"})


def _flags_of_pyg() -> ModuleType | None:
    """It takes any package for the whole of it, so it has to look before ours is there."""
    if not importlib.util.find_spec("torch_geometric"):
        return None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'torch-cluster' is no longer necessary")
        return importlib.import_module("torch_geometric.typing")


def _pyg_lib() -> None:
    _imports("pyg_lib")  # a real one that is to be replaced keeps its other ops
    if flags := _flags_of_pyg():
        vars(flags).update(dict.fromkeys(_PYG_FLAGS, True))
        # It asks for the whole library, and needs only the walks.
        vars(importlib.import_module("torch_geometric.nn.models.node2vec"))["WITH_PYG_LIB"] = True
    pyg_lib.register_ops()
    if real := sys.modules.get("pyg_lib"):
        vars(real.ops).update(public(pyg_lib))
    else:
        provide("pyg_lib", {"ops": provide("pyg_lib.ops", public(pyg_lib)), "__version__": "0.6.0"})


class _PointNet2Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """A paper may put its own, changed copy on the path at any time before it imports that."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != "pointnet2_ops":
            return None
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        own = ModuleSpec(name, self, is_package=True)
        return next((spec for spec in others if spec and spec.origin), own)

    def exec_module(self, module: ModuleType) -> None:
        parts = {"pointnet2_utils": pointnet2_utils, "pointnet2_modules": pointnet2_modules}
        sys.modules.update({f"pointnet2_ops.{name}": each for name, each in parts.items()})
        vars(module).update(parts, _ext=sys.modules["pointnet2_ops._ext"], __version__="3.0.0")


def _pointnet2_ops() -> None:
    provide("pointnet2_ops._ext", public(pointnet2_ext))
    sys.meta_path.insert(0, _PointNet2Finder())


def _simple_knn() -> None:
    provide("simple_knn", {"_C": provide("simple_knn._C", {"distCUDA2": simple_knn.distCUDA2})})


def _knn_cuda() -> None:
    provide("knn_cuda", public(knn_cuda) | {"__version__": "0.2"})


def _chamfer() -> None:
    provide("chamfer", public(chamfer_ext))


def _typed_tensors_on_the_cpu() -> None:
    """Papers make tensors by `torch.cuda.IntTensor(...)`, which without a GPU could only fail."""
    for name in () if torch.cuda.is_available() else ("IntTensor", "LongTensor", "FloatTensor"):
        make = getattr(torch, name)
        members = {"__new__": lambda _, *given, make=make, **named: make(*given, **named)}
        setattr(torch.cuda, name, type(name, (), members))


def _pointops() -> None:
    others = "aggregation", "attention_fusion_step", "attention_relation_step", "subtraction"
    provide("pointops", public(pointops) | {name: unserved(f"pointops.{name}") for name in others})
    _typed_tensors_on_the_cpu()


def _torch_scatter() -> None:
    _flags_of_pyg()
    functions = torch_scatter.functions()
    parts = {name: provide(f"torch_scatter.{name}", functions) for name in ("utils", "composite")}
    composites = (f"composite.{name}" for name in ("std", "softmax", "logsumexp"))
    for name in ("scatter", "segment_coo", "segment_csr", *composites):
        provide(f"torch_scatter.{name}", functions)
    provide("torch_scatter", functions | parts | {"__version__": "2.1.2"})


def _pointnet2_batch_cuda() -> None:
    provide("pointnet2_batch_cuda", public(pointnet2_batch))
    _typed_tensors_on_the_cpu()


def _pytorch3d() -> None:
    modules = {
        "ops.knn": [pytorch3d.knn_points, pytorch3d.knn_gather],
        "ops.ball_query": [pytorch3d.ball_query],
        "ops.sample_farthest_points": [pytorch3d.sample_farthest_points],
        "ops.points_normals": [
            normals.estimate_pointcloud_normals,
            normals.estimate_pointcloud_local_coord_frames,
        ],
        "loss.chamfer": [chamfer.chamfer_distance],
    }
    parts: dict[str, dict[str, Any]] = {"ops": {}, "loss": {}}
    for name, functions in modules.items():
        named = {function.__name__: function for function in cast(list[Any], functions)}
        part, _, inner = name.partition(".")
        parts[part] |= {inner: provide(f"pytorch3d.{name}", named, imports_all=True)} | named
    top = {name: provide(f"pytorch3d.{name}", own, imports_all=True) for name, own in parts.items()}
    provide("pytorch3d", top | {"__version__": "0.7.8"})


def stand_in(replace: bool | str | Collection[str] = False) -> list[str]:
    """Lets code that is written for other packages run on flexnet's kernels. Call it first.

    They are pyg_lib, torch_cluster, torch_scatter, pointnet2_ops, pointnet2_batch_cuda, pointops,
    knn_cuda, chamfer, simple_knn and pytorch3d, as far as the guide lists their functions.

    Args:
        replace: the packages to stand in for even if they are installed and work. True names all.

    Returns:
        The packages that flexnet now stands in for.
    """
    if isinstance(replace, bool):
        replace = list(_EXTENSIONS) if replace else []
    for name in (replaced := [replace] if isinstance(replace, str) else replace):
        checks.one_of("replace", name, *_EXTENSIONS)
    # torch_cluster is first, since PyTorch Geometric before 2.8 looks for it as it is imported.
    installers = [_torch_cluster, _pyg_lib, _pointnet2_ops, _simple_knn, _knn_cuda, _chamfer]
    for install in (*installers, _pointops, _torch_scatter, _pointnet2_batch_cuda, _pytorch3d):
        name = install.__name__.removeprefix("_")
        if name not in _standing_in and (name in replaced or not _is_installed(name)):
            install()
            sys.meta_path.append(MissingModules(name))
            _standing_in.add(name)
    return [name for name in _EXTENSIONS if name in _standing_in]
