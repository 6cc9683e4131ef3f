"""PNG. libpng codes the pixels, since Pillow would cut 16-bit colour to 8 bits."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import imagecodecs

from . import color
from .exif import PREFIX
from .image import COLOR_CHUNKS, Image, check_single, check_size, split_channels

HOLDS_GREY = True
_XMP_KEY = b"XML:com.adobe.xmp"
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_INCHES_PER_METRE = 1 / 0.0254
_HEADER_END = 33
_SRGB_PLACES = (*color.D65, *color.SRGB_PRIMARIES)


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at, name = 8, b""
    while name != b"IEND":
        size, name = struct.unpack_from(">I4s", data, at)
        yield name, b"" if name == b"IDAT" else data[at + 8 : at + 8 + size]
        at += 12 + size


def _inflated(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, 64 << 20)


def _text(name: bytes, rest: bytes) -> bytes:
    if name == b"iTXt":
        text = rest[2:].split(b"\0", 2)[2]
        return _inflated(text) if rest[0] else text
    return _inflated(rest[1:]) if name == b"zTXt" else rest


def _take_chunk(image: Image, name: bytes, body: bytes) -> None:
    key, _, rest = body.partition(b"\0")
    if name == b"iCCP":
        image.icc_profile = _inflated(rest[1:])
    elif name == b"eXIf":
        image.exif = body.removeprefix(PREFIX)
    elif name == b"pHYs" and body[8]:
        x, y = struct.unpack_from(">II", body)
        image.dpi = x / _INCHES_PER_METRE, y / _INCHES_PER_METRE
    elif name in _TEXTS and key == _XMP_KEY:
        image.xmp = _text(name, rest)
    elif name in _TEXTS and key in (b"Raw profile type exif", b"Raw profile type APP1"):
        digits = b"".join(_text(name, rest).split()[2:])  # as ImageMagick and GIMP write it
        image.exif = image.exif or bytes.fromhex(digits.decode()).removeprefix(PREFIX)
    elif name in (*_TEXTS, *COLOR_CHUNKS):
        image.png_chunks.append((name, body))


def _profile(path: Path, chunks: dict[bytes, bytes], embedded: bytes | None) -> bytes | None:
    """From the chunks that describe the colour space, in their order of precedence."""
    if b"cICP" in chunks:
        coded = color.profile_of_codes(path, *chunks[b"cICP"][:2])
        return embedded or coded
    if embedded or b"sRGB" in chunks:
        return embedded
    gamma = 1e5 / (int.from_bytes(chunks.get(b"gAMA", b"")) or 45455)
    if b"cHRM" in chunks:
        places = tuple(v / 1e5 for v in struct.unpack(">8I", chunks[b"cHRM"]))
    else:
        places = _SRGB_PLACES
    # Many programs write a gamma of 2.2 to mean sRGB.
    is_srgb_curve = abs(gamma - 2.2) < 0.05
    if is_srgb_curve and max(abs(a - b) for a, b in zip(places, _SRGB_PLACES, strict=True)) < 0.005:
        return None
    return color.made_profile(places[2:], places[:2], gamma if b"gAMA" in chunks else None)


def read(path: Path) -> Image:
    with path.open("rb") as file:
        check_size(path, *struct.unpack(">II", file.read(24)[16:]))
    data = path.read_bytes()
    chunks = list(_chunks(data))
    check_single(path, struct.unpack_from(">I", dict(chunks).get(b"acTL", bytes(4)))[0])
    image = Image(*split_channels(imagecodecs.png_decode(data)), is_grey=data[25] in (0, 4))
    for name, body in chunks:
        _take_chunk(image, name, body)
    image.icc_profile = _profile(path, dict(chunks), image.icc_profile)
    return image


def write(target: IO[bytes], image: Image, _quality: int) -> None:
    chunks = [c for c in image.png_chunks if not (image.icc_profile and c[0] == b"sRGB")]
    if image.icc_profile:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(image.icc_profile)))
    if image.exif:
        chunks.append((b"eXIf", image.exif))
    if image.xmp:
        chunks.append((b"iTXt", _XMP_KEY + bytes(5) + image.xmp))
    if image.comment:
        chunks.append((b"tEXt", b"Comment\0" + image.comment.replace(b"\0", b"")))
    if image.dpi:
        per_metre = (round(dpi * _INCHES_PER_METRE) for dpi in image.dpi)
        chunks.append((b"pHYs", struct.pack(">IIB", *per_metre, 1)))
    encoded = memoryview(imagecodecs.png_encode(image.with_alpha(), level=3))
    target.write(encoded[:_HEADER_END])
    for name, body in chunks:
        target.write(struct.pack(">I", len(body)) + name + body)
        target.write(struct.pack(">I", zlib.crc32(name + body)))
    target.write(encoded[_HEADER_END:])
