"""Puts flexnet's ops where other people's code looks for compiled packages."""

import importlib
import importlib.abc
import importlib.util
import sys
import warnings
from collections.abc import Collection
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import torch

from .._internal import checks
from . import (
    graph_walks,
    pointnet2_ext,
    pointnet2_modules,
    pointnet2_utils,
    pyg_lib,
    simple_knn,
    torch_cluster,
)

# Each package, and the module in it that only a real install has. Papers ship the sources alone.
_EXTENSIONS = {"pyg_lib": "", "torch_cluster": "", "pointnet2_ops": "_ext", "simple_knn": "_C"}
_PYG_FLAGS = "WITH_FPS", "WITH_GRID_CLUSTER", "WITH_KNN", "WITH_NEAREST", "WITH_RADIUS"
_CLUSTER_MODULES = "fps", "graclus", "grid", "knn", "nearest", "radius", "rw", "sampler"

_standing_in: set[str] = set()


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def _provide(name: str, members: dict[str, Any]) -> ModuleType:
    module = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(members)
    sys.modules[name] = module
    return module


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
    functions = _public(torch_cluster) | {
        name: getattr(graph_walks, name)
        for name in ("graclus_cluster", "neighbor_sampler", "random_walk")
    }
    for name in _CLUSTER_MODULES:
        _provide(f"torch_cluster.{name}", functions)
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
    testing = _provide("torch_cluster.testing", helpers)
    _provide("torch_cluster", functions | {"testing": testing, "__version__": "1.6.3"})


def _pyg_lib() -> None:
    _imports("pyg_lib")  # a real one that is to be replaced keeps its other ops
    if importlib.util.find_spec("torch_geometric"):
        # It takes any pyg_lib for the whole library, so it has to look before ours is there.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'torch-cluster' is no longer necessary")
            flags = importlib.import_module("torch_geometric.typing")
        vars(flags).update(dict.fromkeys(_PYG_FLAGS, True))
    pyg_lib.register_ops()
    if real := sys.modules.get("pyg_lib"):
        vars(real.ops).update(_public(pyg_lib))
    else:
        _provide(
            "pyg_lib", {"ops": _provide("pyg_lib.ops", _public(pyg_lib)), "__version__": "0.6.0"}
        )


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
    _provide("pointnet2_ops._ext", _public(pointnet2_ext))
    sys.meta_path.insert(0, _PointNet2Finder())


def _simple_knn() -> None:
    _provide("simple_knn", {"_C": _provide("simple_knn._C", {"distCUDA2": simple_knn.distCUDA2})})


def stand_in(replace: bool | str | Collection[str] = False) -> list[str]:
    """Lets code that is written for other packages run on flexnet's kernels. Call it first.

    They are pyg_lib (its point ops only), torch_cluster, pointnet2_ops and simple_knn.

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
    for provide in (_torch_cluster, _pyg_lib, _pointnet2_ops, _simple_knn):
        name = provide.__name__.removeprefix("_")
        if name not in _standing_in and (name in replaced or not _is_installed(name)):
            provide()
            _standing_in.add(name)
    return [name for name in _EXTENSIONS if name in _standing_in]
