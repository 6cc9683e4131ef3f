"""What a JPEG holds beside its picture: gain maps, depth maps, a motion photo's video, paths.

A gain map says by how much to brighten each place, so it suits the edited picture too.
"""

import contextlib
import re
import struct
from collections.abc import Iterator

from . import photoshop, xmp
from .image import Companions

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_END, _PHOTOSHOP = 0xD9, b"Photoshop 3.0\0"
_INDEX, _EXTENDED_XMP = b"MPF\0", b"http://ns.adobe.com/xmp/extension/"
_ABOUT_A_GAIN_MAP = b"urn:iso:std:iso:ts:21496", b"AROT"
_ENTRIES, _PREVIEW = 0xB002, 0x01  # the index's tag, and the class of a picture in it
_MOST_BODY = 65533


def segments_of(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each one's kind, and where its body starts and ends, as far as the picture's end."""
    at = 2
    while marker := _MARKER.search(data, at):
        if (kind := marker[0][1]) == _END:
            yield kind, marker.end(), marker.end()
            return
        at = marker.end() + max(2, int.from_bytes(data[marker.end() : marker.end() + 2]))
        yield kind, marker.end() + 2, at


def _entries(index: bytes | bytearray) -> tuple[str, range]:
    """The byte order of a multi-picture index, and where each picture's entry lies in it."""
    tiff = index[len(_INDEX) :]
    order = "<" if tiff[:2] == b"II" else ">"
    with contextlib.suppress(struct.error):
        (first,) = struct.unpack_from(order + "I", tiff, 4)
        for number in range(struct.unpack_from(order + "H", tiff, first)[0]):
            tag, _, size, start = struct.unpack_from(order + "HHII", tiff, first + 2 + 12 * number)
            if tag == _ENTRIES and start + size <= len(tiff):
                return order, range(len(_INDEX) + start, len(_INDEX) + start + size - 15, 16)
    return order, range(0)


def _moved(index: bytes, first_size: int, shift: int) -> bytes:
    """With the first picture of another size, and the others `shift` bytes further off."""
    body, (order, places) = bytearray(index), _entries(index)
    for at in places:
        size, start = struct.unpack_from(order + "II", body, at + 4)
        values = (size, (start + shift) % 2**32) if at > places[0] else (first_size, 0)
        struct.pack_into(order + "II", body, at + 4, *values)
    return bytes(body)


def _segment(kind: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, kind, len(body) + 2) + body


def companions_of(data: bytes, notes: bytes | None) -> Companions | None:
    """`notes` is its XMP. Previews are left out, as they would show the photo as it was."""
    found = list(segments_of(data))
    end = found[-1][1] if found and found[-1][0] == _END else len(data)
    names, segments, resources = xmp.listed_attachments(notes), [], b""
    for kind, start, stop in found:
        body = data[start:stop] if 0xE0 <= kind <= 0xEF else b""
        if body.startswith(_PHOTOSHOP):
            resources += body.removeprefix(_PHOTOSHOP)
        elif body.startswith((_EXTENDED_XMP, *_ABOUT_A_GAIN_MAP)):
            segments.append(_segment(kind, body))
        elif body.startswith(_INDEX) and len(body) > 16:
            order, places = _entries(body)
            classes = [struct.unpack_from(order + "I", body, at)[0] >> 16 & 0xFF for at in places]
            if names or any(each != _PREVIEW for each in classes[1:]):
                names = names or ["further pictures"]
                # From here on, its places count from the trailer's start.
                segments.append(_segment(kind, _moved(body, 0, start + len(_INDEX) - end)))
    if b"MotionPhoto_Data" in data[end:] and "video" not in names:
        names.append("video")
    trailer, paths = data[end:] if names else b"", photoshop.paths_among(resources)
    names += ["paths"] * bool(paths) or ["extended XMP"] * bool(segments and not names)
    return Companions(names, segments, trailer, paths) if names else None


def extra_segments(iptc: bytes | None, companions: Companions | None) -> bytes:
    block = photoshop.resources({photoshop.IPTC: iptc}) + (
        companions.resources if companions else b""
    )
    step = _MOST_BODY - len(_PHOTOSHOP)
    parts = [
        _segment(0xED, _PHOTOSHOP + block[at : at + step]) for at in range(0, len(block), step)
    ]
    return b"".join(parts)


def with_companions(picture: bytes, companions: Companions) -> bytes:
    """`picture` is a whole JPEG. The segments go after its other metadata."""
    at = next(start for kind, start, _ in segments_of(picture) if not 0xE0 <= kind <= 0xEF) - 4
    size, parts = len(picture) + sum(map(len, companions.segments)), [picture[:at]]
    for segment in companions.segments:
        if segment[4:].startswith(_INDEX):
            place = sum(map(len, parts)) + 4 + len(_INDEX)
            segment = segment[:4] + _moved(segment[4:], size, size - place)
        parts.append(segment)
    return b"".join([*parts, picture[at:], companions.trailer])
