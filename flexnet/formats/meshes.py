"""Meshes, as points on their surface."""

import io
import re
from pathlib import Path

import numpy as np

from .._files import decoded
from ..errors import InputError

# ModelNet's files may lack the line break after OFF.
_OFF_COUNTS = re.compile(r"\s*C?OFF\s*(\d+)[ \t]+(\d+).*")


def _checked_off(text: str) -> str:
    """trimesh would take a file that was cut short for a smaller mesh."""
    text = re.sub(r"#.*", "", text)
    if not (header := _OFF_COUNTS.match(text)):
        raise ValueError("it does not start with OFF and its counts")
    expected = int(header[1]) + int(header[2])
    lines = sum(1 for line in text[header.end() :].splitlines() if line.strip())
    if lines != expected:
        raise ValueError(f"its header counts {expected:,} vertices and faces, but it has {lines:,}")
    return text


def _geometries(path: Path) -> list:
    import trimesh

    data, kind = path.read_bytes(), path.suffix.lower().removeprefix(".")
    if kind in ("off", "obj"):
        text = decoded(data)[0]
        data = (_checked_off(text) if kind == "off" else text).encode()
    scene = trimesh.load_scene(io.BytesIO(data), kind, process=False, skip_materials=True)
    return [each for each in scene.geometry.values() if len(each.vertices)]


def surface_points(path: Path, count: int) -> np.ndarray:
    """(count, 3) float64, drawn evenly by area, and the same each time.

    A file that has vertices and no faces gives those vertices.
    """
    import trimesh

    try:
        parts = _geometries(path)
        triangles = [each.triangles for each in parts if len(getattr(each, "faces", ()))]
    except (OSError, MemoryError):
        raise
    except Exception as error:  # trimesh has no error of its own
        raise InputError(f"{path} cannot be read as a mesh: {error}. Export it again.") from error
    if not triangles:
        return np.concatenate([np.empty((0, 3)), *(each.vertices for each in parts)])
    corners = np.concatenate(triangles)
    corners = corners[np.isfinite(corners).all((1, 2))]
    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(corners), process=False)
    if not mesh.area > 1e-12 * mesh.scale**2:
        raise InputError(f"{path} is a mesh whose faces have no area. Repair it, or remove it.")
    return np.asarray(trimesh.sample.sample_surface(mesh, count, seed=0)[0])
