"""Shows a scan in Open3D, or writes it as a PNG or a page."""

import contextlib
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .._files import write_bytes, write_text
from ..batch.ledger import guarded
from ..data.clouds.labels import LabelMap
from ..data.clouds.spec import ScanSpec
from ..errors import InputError, suggestion
from ..formats.clouds import fields
from ..formats.clouds.arrays import ArrayCloud
from ..formats.clouds.base import CloudFile, xyz_of
from ..formats.clouds.classes import ASPRS_NAMES, class_table
from ..formats.clouds.object_ids import INSTANCE_FIELD, TREE_FIELD, as_ids, latest_field, means_none
from ..formats.clouds.reading import open_cloud
from ..report import clouds as pictures
from ..report.page import encoded, render
from ..report.pictures import Legend, panels
from ..report.turntable import packed
from ..store.checkpoint import load_checkpoint

Config = dict[str, Any]

log = logging.getLogger(__name__)

_COLORS = ("prediction", "truth", "error", "confidence", "rgb", "height", "objects")
_OBJECT_FIELDS = re.compile(r"(predicted)?(instances?|(instance|object|tree)id|itc(ref)?)")
_PAGE_POINTS = 400_000
_PNG_HINT = "To draw a picture instead, add output=view.png, or for a page output=view.html."


def _sample(file: CloudFile, names: list[str], most: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Every n-th point and its fields. The choice depends on nothing but the number of points."""
    kept: list[list[np.ndarray]] = []
    seen, step = 0, 1
    for columns in file.chunks():
        rows = np.arange(seen, seen := seen + len(columns["x"]))
        while seen > most * step:
            step *= 2
        kept.append([rows, xyz_of(file, columns), *(columns[name] for name in names)])
        kept = [[values[part[0] % step == 0] for values in part] for part in kept]
    _, xyz, *values = map(np.concatenate, zip(*kept, strict=True))
    return xyz, values


def _field(file: CloudFile, name: str, remedy: str) -> str:
    if found := fields.find(file.fields, name):
        return found
    raise InputError(f"{file.path} has no {name} field. It has: {', '.join(file.fields)}. {remedy}")


def _ramp(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, Legend]:
    return pictures.ramp_colors(values, low, high), pictures.ramp_legend(low, high)


def _by_class(file: CloudFile, color: str, config: Config) -> tuple[np.ndarray, np.ndarray, Legend]:
    sources = []
    if color != "prediction":
        other = open_cloud(config["truth"]) if config["truth"] else file
        if color == "error" and other is file and file.traits.has_asprs_codes:
            raise InputError(
                f"{file.path} holds only one set of classes. Pass truth=ORIGINAL_FILE."
            )
        sources.append((other, fields.label_field(other.path, other.fields, config["label_field"])))
    if color != "truth":
        sources.append(
            (file, _field(file, file.traits.prediction_field, "Label it with flexnet-predict."))
        )
    codes = []
    for source, name in sources:
        xyz, (values,) = _sample(source, [name], config["max_points"])
        codes.append(fields.class_codes(source.path, name, values))
    if len(codes[0]) != len(codes[-1]):
        raise InputError(
            f"{config['truth']} does not have the points of {file.path}. Check truth=."
        )
    names = ASPRS_NAMES if file.traits.has_asprs_codes else {}
    present = [int(code) for code in np.unique(np.concatenate(codes)) if code >= 0] or [0]
    spec = ScanSpec(1, class_table({names.get(code, f"class {code}"): [code] for code in present}))
    if config["ckpt"]:
        spec = ScanSpec(**load_checkpoint(config["ckpt"]).expect("segmentation").preprocessing)
    classes = [spec.label_map.indices(codes[0])]
    if color != "truth":
        written = {n: [c] for n, c in zip(spec.class_names, spec.output_codes, strict=True)}
        predicted = LabelMap(written).indices(codes[-1])
        predicted = np.where(predicted < 0, spec.label_map.indices(codes[-1]), predicted)
        truth = spec.label_map.truth(codes[0], predicted.clip(0))
        classes = [predicted] if color == "prediction" else [truth, predicted]
    if color == "error":
        legend = {"right": pictures.RIGHT, "wrong": pictures.WRONG}
        return xyz, pictures.error_colors(*classes), legend
    palette = pictures.class_colors(spec.classes)
    return xyz, palette[classes[0]], dict(list(zip(spec.class_names, palette, strict=False))[:60])


def _objects_field(file: CloudFile) -> str | None:
    """The last, since a prediction is added after the scan's own fields."""
    names = {latest_field(file.fields, name) for name in (TREE_FIELD, INSTANCE_FIELD)}
    return next((name for name in reversed(file.fields) if name in names), None)


def colored_points(
    file: CloudFile, color: str, config: Config
) -> tuple[np.ndarray, np.ndarray, Legend]:
    if color == "objects" or _OBJECT_FIELDS.fullmatch(fields.plain(color)):
        name = _objects_field(file) if color == "objects" else _field(file, color, "Check color=.")
        if name is None:
            raise InputError(f"{file.path} has no field instance or treeID. Pick another color=.")
        xyz, (values,) = _sample(file, [name], config["max_points"])
        ids, places, counts = np.unique(as_ids(file, name, values), False, True, True)
        numbers = np.where(means_none(ids, counts), 0, 1 + np.arange(len(ids)))
        return xyz, pictures.object_colors(numbers[places]), {"no object": pictures.NO_OBJECT}
    if color == "height" or color not in _COLORS:
        name = "z" if color == "height" else fields.find(file.fields, color)
        if name is None:
            remedy = suggestion(color, [*_COLORS, *file.fields])
            raise InputError(f"color={color} does not exist. {remedy}")
        xyz, (values,) = _sample(file, [name], config["max_points"])
        if values.ndim != 1 or values.dtype.kind not in "iuf":
            raise InputError(f"{file.path}: {name} is not one number per point. Check color=.")
        known = values[np.isfinite(values)]
        return xyz, *_ramp(values, *np.percentile(known if len(known) else [0], [1, 99]))
    if color == "confidence":
        name = _field(file, "confidence", "Label it with flexnet-predict confidence=true.")
        xyz, (values,) = _sample(file, [name], config["max_points"])
        return xyz, *_ramp(values, 0, 1)
    if color == "rgb":
        names = fields.input_fields(file.fields, "color") or [
            _field(file, "red", "Pick another color=.")
        ]
        xyz, channels = _sample(file, names, config["max_points"])
        rgb = np.nan_to_num(np.stack(channels, axis=1))
        scale = fields.color_scale(rgb.max(initial=0), rgb.dtype)
        return xyz, (rgb / scale * 255).astype(np.uint8), {}
    return _by_class(file, color, config)


def _default_color(file: CloudFile) -> str:
    if values := [name for name in file.fields if "predicted_" in name]:
        return values[-1]
    name = _objects_field(file)
    if name and (file.is_ours(name) if file.las_origin else name == file.fields[-1]):
        return name
    if fields.find(file.fields, file.traits.prediction_field):
        return "prediction"
    try:
        fields.label_field(file.path, file.fields)
    except InputError:
        return "rgb" if fields.input_fields(file.fields, "color") else "height"
    return "truth"


def _show(title: str, xyz: np.ndarray, colors: np.ndarray) -> None:
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not has_display:
        raise InputError(f"There is no display to open a window on. {_PNG_HINT}")
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise InputError(
            f"Open3D did not load ({error}). Run `pip install open3d`. On Linux it needs libGL, "
            f"libEGL and libusb. {_PNG_HINT}"
        ) from error
    # Centred, because OpenGL's float32 would round survey coordinates.
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz - np.median(xyz, axis=0)))
    cloud.colors = open3d.utility.Vector3dVector(colors / 255)
    window = open3d.visualization.Visualizer()
    if not window.create_window(title, 1280, 800):
        raise InputError(f"Open3D could not open a window. {_PNG_HINT}")
    window.add_geometry(cloud)
    window.get_render_option().point_size = 2
    window.get_view_control().set_up([0, 0, 1])
    window.get_view_control().set_front([0.35, -0.61, 0.71])
    window.get_view_control().set_zoom(0.6)
    window.run()
    window.destroy_window()


def _page(file: CloudFile, color: str, config: Config) -> str:
    """With that colouring first, and then every other that the file has. It is read once."""
    config = config | {"max_points": min(config["max_points"], _PAGE_POINTS)}
    xyz, values = _sample(file, file.fields, config["max_points"])
    sample = ArrayCloud(xyz, {})
    sample.columns |= dict(zip(file.fields, values, strict=True))
    sample.path, sample.fields, sample.traits = file.path, file.fields, file.traits
    if not (finite := np.isfinite(xyz).all(1)).any():
        raise InputError(f"{file.path} has no points to show.")
    views: dict[str, tuple[np.ndarray, Legend]] = {}
    for name in dict.fromkeys([color, *_COLORS]):
        with contextlib.suppress(*[InputError] if views else []):
            _, colors, legend = colored_points(sample, name, config)
            is_new = not any(np.array_equal(colors[finite], known) for known, _ in views.values())
            if is_new and colors.any():
                views[name] = colors[finite], legend
    return render("scan.html", name=file.path.name, cloud=packed(xyz[finite], views))


def view(config: Config) -> None:
    """What flexnet-view does. configs/view.yaml explains the keys."""
    file, output = open_cloud(config["input"]), config["output"]
    color = str(config["color"] or "") or _default_color(file)
    if output and Path(output).suffix.lower() not in (".png", ".html"):
        raise InputError(f"output: expected a name that ends in .png or .html, got {output}.")
    if not isinstance(config["max_points"], int) or config["max_points"] < 1:
        raise InputError(f"max_points: expected 1 or more, got {config['max_points']!r}.")
    writing = output and guarded(file.path, Path(output), config["overwrite"])
    if output and Path(output).suffix.lower() == ".html":
        with writing:
            write_text(output, _page(file, color, config))
        log.info(f"Wrote {output}")
        return
    xyz, colors, legend = colored_points(file, color, config)
    finite, title = np.isfinite(xyz).all(1), f"{file.path.name}: {color}"
    if not finite.any():
        raise InputError(f"{file.path} has no points to show.")
    if not output:
        log.info(", ".join(f"{name} #{bytes(list(rgb)).hex()}" for name, rgb in legend.items()))
        _show(title, xyz[finite], colors[finite])
        return
    picture = panels({title: pictures.render_points(xyz[finite], colors[finite], 1200)}, legend, 12)
    with writing:
        write_bytes(output, encoded(picture))
    log.info(f"Wrote {output}")
