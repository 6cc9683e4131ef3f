"""The header of a PLY file."""

from dataclasses import dataclass, field
from typing import IO

import numpy as np

TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_TYPES = {name: code for code, name in TYPE_NAMES.items()}
_TYPES |= {np.dtype(code).name: code for code in [*TYPE_NAMES, "i8", "u8"]}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_REMARKS = ("comment", "obj_info", "end_header")
CRS_COMMENT, GPS_TIME_COMMENT = "comment crs_wkt ", "comment gps_time_type standard"


@dataclass
class Property:
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None  # set for a list


@dataclass
class Element:
    name: str
    count: int
    last_line: int  # of its part of the header
    properties: list[Property] = field(default_factory=list)

    @property
    def has_lists(self) -> bool:
        return any(p.length_dtype is not None for p in self.properties)

    @property
    def dtype(self) -> np.dtype:
        """Of its scalar properties."""
        return np.dtype([(p.name, p.dtype) for p in self.properties if p.length_dtype is None])

    @property
    def least_bytes(self) -> int:
        """Of one binary record."""
        sizes = (p.dtype if p.length_dtype is None else p.length_dtype for p in self.properties)
        return sum(dtype.itemsize for dtype in sizes)


@dataclass
class Header:
    lines: list[bytes]
    order: str = ""  # "=" for ASCII
    elements: list[Element] = field(default_factory=list)
    crs: str | None = None
    has_standard_gps_time: bool = False


def _dtype(name: str, order: str) -> np.dtype:
    if name.lower() not in _TYPES:
        raise ValueError(f"its header has the unknown type {name}")
    return np.dtype(order + _TYPES[name.lower()])


def _add_line(header: Header, text: str) -> None:
    match text.split():
        case ["format", kind, *_] if kind in _BYTE_ORDERS:
            header.order = _BYTE_ORDERS[kind]
        case ["element", name, count] if count.isdigit():
            header.elements.append(Element(name, int(count), len(header.lines)))
        case ["property", *words] if header.elements and header.order and len(words) > 1:
            length = _dtype(words[1], header.order) if words[0] == "list" else None
            kind, *parts = words if length is None else words[2:]
            element = header.elements[-1]
            element.properties.append(Property(" ".join(parts), _dtype(kind, header.order), length))
            element.last_line = len(header.lines)
        case ["format" | "element" | "property", *_]:
            raise ValueError(f"its header has the line {text.strip()!r}")
        case _ if text.startswith(CRS_COMMENT):
            header.crs = text.removeprefix(CRS_COMMENT).strip()
        case _ if text.strip() == GPS_TIME_COMMENT:
            header.has_standard_gps_time = True
        case [word, *_] if header.elements and not word.lower().startswith(_REMARKS):
            # Before the first element, a stray line cannot have changed the layout.
            raise ValueError(f"its header has the unknown keyword {word[:40]!r}")


def read_header(file: IO[bytes]) -> Header:
    """Leaves `file` at the first byte of the data."""
    header = Header([file.readline(16)])
    if header.lines[0].decode("utf-8-sig", errors="replace").strip().lower() != "ply":
        raise ValueError("it does not start with the line 'ply'")
    while header.lines[-1].strip() != b"end_header":
        header.lines.append(file.readline(1 << 20))
        if not header.lines[-1] or len(header.lines) > 100_000:
            raise ValueError("its header has no end")
        _add_line(header, header.lines[-1].decode(errors="replace"))
    return header
