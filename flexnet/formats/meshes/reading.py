"""The vertices and faces of OFF, OBJ, STL and PLY files."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._files import decoded
from ..clouds.base import xyz_of
from ..clouds.decoding import parsing
from ..clouds.ply import PlyFile

# ModelNet's files may lack the line break after OFF.
_OFF_HEADER = re.compile(r"\s*(?:ST)?C?N?OFF\s*(\d+)[ \t]+(\d+).*")
_STL_HEADER = 84  # bytes, which end with the number of facets
_STL_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("flags", "<u2")])


class Mesh(NamedTuple):
    vertices: np.ndarray  # (V, 3) float64
    faces: list[np.ndarray]  # for each number of corners that occurs: rows of `vertices` (F, n)


def _text(data: bytes) -> str:
    return re.sub(r"#[^\r\n]*", "", decoded(data)[0])


def _columns(lines: list[str], first: int, count: int, dtype: type = float) -> np.ndarray:
    if not lines:
        return np.empty((0, count), dtype)
    return np.loadtxt(lines, dtype, usecols=range(first, first + count), ndmin=2)


def _grouped(faces: list[list[int]]) -> list[np.ndarray]:
    by_size = defaultdict(list)
    for face in faces:
        by_size[len(face)].append(face)
    return [np.array(each, np.int64) for each in by_size.values()]


def _off(path: Path) -> Mesh:
    if not (header := _OFF_HEADER.match(text := _text(path.read_bytes()))):
        raise ValueError("it does not start with OFF and its counts")
    count, total = int(header[1]), int(header[1]) + int(header[2])
    lines = list(filter(str.strip, text[header.end() :].splitlines()))
    if len(lines) != total:
        raise ValueError(
            f"its header counts {total:,} vertices and faces, and it has {len(lines):,}"
        )
    rows = np.array(lines[count:], object)
    sizes = _columns(lines[count:], 0, 1, int)[:, 0]
    faces = [_columns([*rows[sizes == n]], 1, n, int) for n in np.unique(sizes[sizes > 2])]
    return Mesh(_columns(lines[:count], 0, 3), faces)


def _obj(path: Path) -> Mesh:
    vertices, faces = list[str](), []
    for line in re.sub(r"\\\r?\n", " ", _text(path.read_bytes())).splitlines():
        match line.split():
            case ["v", *_]:
                vertices.append(line)
            case ["f", *corners]:  # they count from 1, or back from the latest vertex
                numbers = (int(corner.partition("/")[0]) for corner in corners)
                faces.append([n + len(vertices) if n < 0 else n - 1 for n in numbers])
    return Mesh(_columns(vertices, 1, 3), _grouped(faces))


def _stl(path: Path) -> Mesh:
    data = path.read_bytes()
    count = int.from_bytes(data[_STL_HEADER - 4 : _STL_HEADER], "little")
    if len(data) >= _STL_HEADER + count * _STL_FACET.itemsize:  # text would announce gigabytes
        vertices = np.frombuffer(data, _STL_FACET, count, _STL_HEADER)["corners"].reshape(-1, 3)
    else:
        text = decoded(data)[0].lower()
        if not re.search(r"endsolid.*\s*\Z", text):
            raise ValueError("it ends before its last facet")
        vertices = _columns(re.findall(r"(?m)^\s*vertex\s(.*)", text), 0, 3)
    return Mesh(vertices.astype(np.float64), [np.arange(len(vertices)).reshape(-1, 3)])


def _ply(path: Path) -> Mesh:
    file = PlyFile(path)
    vertices = np.concatenate([xyz_of(file, chunk) for chunk in file.chunks()])
    faces = file.faces()
    return Mesh(vertices, _grouped(faces) if isinstance(faces, list) else [faces])


def read_mesh(path: Path) -> Mesh:
    with parsing(path):
        mesh = {".off": _off, ".obj": _obj, ".stl": _stl, ".ply": _ply}[path.suffix.lower()](path)
        faces = [each for each in mesh.faces if each.shape[1] > 2 and len(each)]
        if any(each.min() < 0 or each.max() >= len(mesh.vertices) for each in faces):
            raise ValueError("a face names a vertex that it does not have")
    return Mesh(mesh.vertices, faces)
