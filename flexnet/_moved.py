"""Modules that have moved stay importable under the names that they were released with."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "data.cloud_files": "formats.clouds",
    **{
        f"data.cloud_files.{name}": f"formats.clouds.{name}"
        for name in "base fields las lines pcd ply ply_header reading text writing".split()  # noqa: SIM905
    },
    "data.image_files": "formats.images",
    **{
        f"data.image_files.{name}": f"formats.images.{name}"
        for name in ("color", "exif", "files", "heic", "image", "png", "tiff")
    },
    "tasks.enhancing": "tasks.enhancement.enhancer",
    "tasks.export": "tasks.enhancement.onnx_export",
    "tasks.labelling": "tasks.segmentation.labeller",
    "tasks.photo_scores": "tasks.enhancement.scores",
    "tasks.ranks": "ranks",
    "tasks.scan_scores": "tasks.segmentation.scores",
}


class _Redirect:
    """A finder and loader that answers an old name with the very module of the new one."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        return ModuleSpec(name, self) if package == "flexnet" and old in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = _MOVED[module.__name__.partition(".")[2]]
        sys.modules[module.__name__] = importlib.import_module(f"flexnet.{new}")


def keep_old_module_names() -> None:
    sys.meta_path.insert(0, _Redirect())
