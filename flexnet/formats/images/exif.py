"""EXIF is edited in place, so that the offsets inside makers' notes stay right."""

import contextlib
import re
import struct
from collections.abc import Iterator

import numpy as np

from .image import Image

PREFIX = b"Exif\0\0"
_ORIENTATION, _EXIF_DIRECTORY = 0x0112, 0x8769
_INTEROPERABILITY = 0xA005
MAKER_NOTE = _EXIF_DIRECTORY, 0x927C
_WIDTHS, _HEIGHTS = (0x0100, 0xA002), (0x0101, 0xA003)
_THUMBNAIL_START, _THUMBNAIL_LENGTH = 0x0201, 0x0202
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))(\d)""")


class Exif:
    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        self.order = "<" if data[:2] == b"II" else ">"
        self.first = self.number("I", 4)

    def number(self, kind: str, at: int) -> int:
        return struct.unpack_from(self.order + kind, self.data, at)[0]

    def entries(self, directory: int) -> Iterator[tuple[int, int]]:
        """Each entry's tag and position."""
        places = range(directory + 2, directory + 2 + 12 * self.number("H", directory), 12)
        return ((self.number("H", at), at) for at in places)

    def _kind(self, entry: int) -> str:
        return "H" if self.number("H", entry + 2) == 3 else "I"

    def get(self, entry: int) -> int:
        return self.number(self._kind(entry), entry + 8)

    def put(self, entry: int, value: int) -> None:
        struct.pack_into(self.order + self._kind(entry), self.data, entry + 8, value)

    def entry(self, *tags: int) -> int:
        """The position of the last tag's entry. Those before it lead to its directory."""
        found = dict(self.entries(self.first))[tags[0]]
        for tag in tags[1:]:
            found = dict(self.entries(self.get(found)))[tag]
        return found

    def set_orientation(self, turn: int, height: int, width: int) -> None:
        main = dict(self.entries(self.first))
        if _ORIENTATION in main:
            self.put(main[_ORIENTATION], turn)
        details = (
            dict(self.entries(self.get(main[_EXIF_DIRECTORY]))) if _EXIF_DIRECTORY in main else {}
        )
        for tag, entry in (main | details).items():
            if tag in _WIDTHS + _HEIGHTS:
                self.put(entry, width if tag in _WIDTHS else height)

    def drop_thumbnail(self) -> None:
        link = self.first + 2 + 12 * self.number("H", self.first)
        if directory := self.number("I", link):
            self.data[link : link + 4] = bytes(4)
            tags = {tag: self.get(entry) for tag, entry in self.entries(directory)}
            start = tags.get(_THUMBNAIL_START, len(self.data))
            end = start + tags.get(_THUMBNAIL_LENGTH, 0)
            self.data[start:end] = bytes(len(self.data[start:end]))


def orientation(image: Image) -> int:
    with contextlib.suppress(struct.error, KeyError):
        exif = Exif(image.exif or b"")
        return exif.get(dict(exif.entries(exif.first))[_ORIENTATION])
    found = _XMP_ORIENTATION.search(image.xmp or b"")
    return int(found[2]) if found else 1


def says_adobe_rgb(data: bytes | None) -> bool:
    """As cameras do, without a profile: by the interoperability index R03."""
    with contextlib.suppress(struct.error, KeyError):
        exif = Exif(data or b"")
        index = exif.entry(_EXIF_DIRECTORY, _INTEROPERABILITY, 1)
        return exif.data[index + 8 : index + 11] == b"R03"
    return False


def _turned(array: np.ndarray, turn: int) -> np.ndarray:
    if array.ndim == 3:  # whole pixels move faster than their channels
        whole = np.ascontiguousarray(array).view(f"V{array.shape[2] * array.itemsize}")[..., 0]
        return _turned(whole, turn)[..., None].view(array.dtype)
    array = array.T if turn >= 5 else array
    return array[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1].copy()


def _turn_layers(image: Image, turn: int) -> None:
    if 2 <= turn <= 8:
        image.data = _turned(image.data, turn)
        for name in ("alpha", "mask", "extra_bands"):
            if (layer := getattr(image, name)) is not None:
                setattr(image, name, _turned(layer, turn))
        image.dpi = image.dpi[::-1] if image.dpi and turn >= 5 else image.dpi


def _tag_as(image: Image, turn: int) -> None:
    if image.xmp:
        image.xmp = _XMP_ORIENTATION.sub(rb"\g<1>%d" % turn, image.xmp)
    if image.exif and len(image.exif) >= 8:
        exif = Exif(image.exif)
        with contextlib.suppress(struct.error):  # what is damaged passes on as it came
            exif.set_orientation(turn, *image.data.shape[:2])
        image.exif = bytes(exif.data)


def turn_upright(image: Image, turn: int) -> None:
    """Turns the pixels, and leaves no tag that would have a viewer turn them again."""
    _turn_layers(image, turn)
    _tag_as(image, 1)
    image.turn = turn if 2 <= turn <= 8 else 1


def turn_back(image: Image) -> None:
    """To how its file stored it, with the tag that says so."""
    _turn_layers(image, {6: 8, 8: 6}.get(image.turn, image.turn))
    _tag_as(image, image.turn)


def without_thumbnail(data: bytes | None) -> bytes | None:
    """The thumbnail would show the photo as it was."""
    if not data or len(data) < 8:
        return None
    exif = Exif(data)
    with contextlib.suppress(struct.error):
        exif.drop_thumbnail()
    return bytes(exif.data)
