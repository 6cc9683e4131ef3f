"""The table of file formats. A format's module, and its library, are imported on first use."""

import importlib.util
import pkgutil
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Format:
    """One row of the table.

    Args:
        kind: "cloud", "mesh", "image", "raw", "video", or your own word for your task's files.
        suffixes: in lower case, with the dot.
        handler: for a cloud, a subclass of `CloudFile`. For an image, anything that has
            `read(path) -> Image` and `write(target, image, quality)`. Or its importable name.
        signature: a regular expression for an image's first bytes, since photos are often misnamed.
        needs: an optional package, which a file of this format is refused without.
        folder: the name of the folder that is one scan, for a format that has no suffix.
    """

    name: str
    kind: str
    suffixes: tuple[str, ...]
    handler: Any
    signature: bytes | None = None
    needs: str | None = None
    folder: str | None = None

    def missing_package(self) -> str | None:
        """What to tell a user who lacks the package that it `needs`."""
        if self.needs is None or importlib.util.find_spec(self.needs):
            return None
        what = "Video" if self.kind == "video" else f"A file in the {self.name} format"
        return f"{what} needs an extra package. Run: pip install {self.needs}"

    def load(self) -> Any:
        return pkgutil.resolve_name(self.handler) if isinstance(self.handler, str) else self.handler

    def matches(self, head: bytes) -> bool:
        return bool(self.signature and re.match(self.signature, head, re.DOTALL))


_CLOUDS, _IMAGES = "flexnet.formats.clouds", "flexnet.formats.images"
_RAW = "3fr arw cr2 cr3 dng iiq nef nrw orf pef raf rw2 srw"
_VIDEO = {  # by FFmpeg's name for each container
    "mp4": (".mp4", ".m4v"),
    "mov": (".mov",),
    "matroska": (".mkv",),
    "webm": (".webm",),
    "avi": (".avi",),
    "mpegts": (".mts", ".m2ts"),
}
_FORMATS = [
    Format("LAS", "cloud", (".las", ".laz"), f"{_CLOUDS}.las:LasFile"),
    Format("PLY", "cloud", (".ply",), f"{_CLOUDS}.ply:PlyFile"),
    Format("PCD", "cloud", (".pcd",), f"{_CLOUDS}.pcd:PcdFile"),
    Format(
        "text",
        "cloud",
        (".xyz", ".txt", ".csv", ".pts", ".asc", ".tsv"),
        f"{_CLOUDS}.text:TextFile",
    ),
    Format("PTX", "cloud", (".ptx",), f"{_CLOUDS}.ptx:PtxFile"),
    Format("E57", "cloud", (".e57",), f"{_CLOUDS}.e57:E57File"),
    Format("KITTI", "cloud", (".bin",), f"{_CLOUDS}.kitti:KittiScan"),
    Format("S3DIS", "cloud", (), f"{_CLOUDS}.s3dis:S3disRoom", folder="Annotations"),
    Format("mesh", "mesh", (".off", ".obj", ".stl"), "flexnet.formats.meshes.reading"),
    Format("HDF5", "shape set", (".h5", ".hdf5"), "flexnet.formats.shape_sets", needs="h5py"),
    Format("JPEG", "image", (".jpg", ".jpeg", ".jpe", ".jfif"), f"{_IMAGES}.jpeg", rb"\xff\xd8"),
    Format("PNG", "image", (".png",), f"{_IMAGES}.png", rb"\x89PNG"),
    Format("TIFF", "image", (".tif", ".tiff"), f"{_IMAGES}.tiff", rb"II[*+]|MM\0[*+]"),
    Format("WebP", "image", (".webp",), f"{_IMAGES}.webp", rb".{8}WEBP"),
    Format("HEIC", "image", (".heic", ".heif"), f"{_IMAGES}.heic", rb".{4}ftyp"),
    Format("AVIF", "image", (".avif",), f"{_IMAGES}.avif", rb".{4}ftyp(avi[fs]|mif1.{4,20}avif)"),
    Format(
        "camera RAW", "raw", tuple(f".{s}" for s in _RAW.split()), f"{_IMAGES}.raw", needs="rawpy"
    ),
    *(
        Format(name, "video", suffixes, "flexnet.formats.video.transcoding:Transcoder", needs="av")
        for name, suffixes in _VIDEO.items()
    ),
]


def register_format(entry: Format) -> None:
    """Adds a format. It takes over the suffixes that it shares with an earlier one."""
    if not all(suffix.startswith(".") and suffix == suffix.lower() for suffix in entry.suffixes):
        raise ValueError(f"suffixes: expected a tuple like ('.abc',), got {entry.suffixes!r}.")
    _FORMATS.append(entry)


def formats_of(kind: str) -> list[Format]:
    return [entry for entry in _FORMATS if entry.kind == kind]


def by_suffix(*kinds: str) -> dict[str, Format]:
    return {s: entry for kind in kinds for entry in formats_of(kind) for s in entry.suffixes}


def format_of(kind: str, path: Path) -> Format | None:
    """The format of that kind which the suffix of `path` names."""
    return by_suffix(kind).get(path.suffix.lower())


def handler_for(kind: str, path: Path) -> Any:
    entry = format_of(kind, path)
    return entry and entry.load()
