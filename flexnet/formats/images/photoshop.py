"""Photoshop's resources, which JPEG and TIFF files hold. Clipping paths are among them."""

import struct
from collections.abc import Mapping

IPTC = 0x0404
_PATHS = range(2000, 3000)  # with the name of the clipping path last


def paths_among(block: bytes) -> bytes:
    """The resources of a block that describe paths, as they are."""
    at, kept = 0, b""
    while block[at : at + 4] == b"8BIM" and at + 12 <= len(block):
        number, name_size = struct.unpack_from(">HB", block, at + 4)
        sized = at + 6 + (name_size + 2) // 2 * 2
        end = sized + 4 + (int.from_bytes(block[sized : sized + 4]) + 1) // 2 * 2
        kept += (
            block[at:end].ljust(end - at, b"\0")
            if number in _PATHS and end <= len(block) + 1
            else b""
        )
        at = end
    return kept


def resources(contents: Mapping[int, bytes | None]) -> bytes:
    return b"".join(
        b"8BIM" + struct.pack(">HHI", number, 0, len(body)) + body + bytes(len(body) % 2)
        for number, body in contents.items()
        if body
    )
