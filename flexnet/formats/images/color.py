"""Converting between ICC colour spaces, at full depth."""

import functools
import io
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from .image import as_floats, at_depth, bands

_TOP = 65535


@functools.cache
def srgb_profile() -> bytes:
    import imagecodecs

    return imagecodecs.cms_profile("srgb")


@functools.lru_cache(maxsize=16)
def check_profile(profile: bytes) -> None:
    import imagecodecs

    imagecodecs.cms_profile_validate(profile)
    if profile_space(profile) in ("RGB", "GRAY"):  # a table or a curve may be missing, or absurd
        ramp = np.linspace(0, 255, 9).astype(np.uint8).repeat(3).reshape(1, -1, 3)
        if np.ptp(convert(ramp, profile, None)) < _TOP // 8:
            raise ValueError("its colour profile shows every tone alike")


def profile_name(profile: bytes | None) -> str:
    if not profile:
        return "sRGB"
    from PIL import ImageCms

    return ImageCms.getProfileDescription(io.BytesIO(profile)).strip()


def profile_space(profile: bytes | None) -> str:
    """Such as "RGB", "GRAY" or "CMYK"."""
    return profile[16:20].decode(errors="replace").strip() if profile else "RGB"


def _curve(tag: bytes) -> np.ndarray:
    """The linear value of each 16-bit level."""
    x = np.linspace(0, 1, _TOP + 1)
    if tag[:4] == b"curv":
        table = np.frombuffer(tag, ">u2", struct.unpack_from(">I", tag, 8)[0], 12)
        if len(table) < 2:
            return x ** (table[0] / 256 if len(table) else 1)
        return np.interp(x, np.linspace(0, 1, len(table)), table / _TOP)
    kind = struct.unpack_from(">H", tag, 8)[0]
    values = np.frombuffer(tag, ">i4", (1, 3, 4, 5, 7)[kind], 12) / 65536
    g, a, b, c, d, e, f = (
        np.pad(values, (0, 7 - len(values))) if kind else (*values, 1, 0, 0, 0, 0, 0)
    )
    power = np.maximum(a * x + b, 0) ** g
    return power + c if kind < 3 else np.where(x >= d, power + e, c * x + f)


def _looked_up(tables: Tensor, values: Tensor) -> Tensor:
    """It overwrites the `values` (3, N), which are in 0..1."""
    return tables.gather(1, values.mul_(tables.shape[1] - 1).add_(0.5).long())


@dataclass
class MatrixSpace:
    """Three curves and a matrix, as nearly every RGB profile is. LittleCMS is exact for these only
    on its slow path, which takes seconds per photo."""

    curves: Tensor  # (3, 65536) level -> linear
    inverses: Tensor  # (3, 65536) root of linear -> 0..1
    to_xyz: np.ndarray

    def linear(self, data: np.ndarray) -> Tensor:
        levels = torch.from_numpy(data).reshape(-1, 3).T.long().contiguous()
        return (self.curves[:, ::257] if data.dtype == np.uint8 else self.curves).gather(1, levels)

    def coarser(self) -> "MatrixSpace":
        """With tables of 12 bits, for `decoded` and `encoded`."""
        return MatrixSpace(
            self.curves[:, ::15].clone(), self.inverses[:, ::15].clone(), self.to_xyz
        )

    def decoded(self, values: Tensor) -> Tensor:
        """Floats (3, N) in 0..1 as linear light."""
        return _looked_up(self.curves, values.clamp(0, 1))

    def encoded(self, linear: Tensor) -> Tensor:
        return _looked_up(self.inverses, linear.clamp(0, 1).sqrt_())

    def encode(self, linear: Tensor, out: np.ndarray) -> None:
        levels = self.encoded(linear).mul_(np.iinfo(out.dtype).max).add_(0.5)
        torch.from_numpy(out).view(-1, 3).copy_(levels.int().T)


@functools.lru_cache(maxsize=16)
def _matrix_space(profile: bytes | None) -> MatrixSpace | None:
    profile = profile or srgb_profile()
    try:
        count = struct.unpack_from(">I", profile, 128)[0]
        entries = struct.iter_unpack(">4sII", profile[132 : 132 + 12 * count])
        tags = {name: profile[start : start + size] for name, start, size in entries}
        columns = [np.frombuffer(tags[c + b"XYZ"], ">i4", 3, 8) / 65536 for c in (b"r", b"g", b"b")]
        curves = np.stack([_curve(tags[c + b"TRC"]) for c in (b"r", b"g", b"b")])
    except (KeyError, IndexError, ValueError, struct.error):
        return None
    if not np.isfinite(curves).all() or abs(np.linalg.det(columns)) < 1e-4:
        return None
    x = np.linspace(0, 1, _TOP + 1)
    inverses = np.stack([np.interp(x**2, curve, x) for curve in curves])
    tables = (torch.from_numpy(values).float() for values in (curves, inverses))
    return None if b"A2B0" in tags else MatrixSpace(*tables, np.stack(columns, axis=1))  # type: ignore[call-arg, arg-type]


def plain_space(profile: bytes | None) -> MatrixSpace:
    """sRGB stands in for a profile that is not three curves and a matrix."""
    return _matrix_space(profile) or plain_space(None)


def matrix_between(source: MatrixSpace, target: MatrixSpace) -> Tensor:
    return torch.from_numpy(np.linalg.solve(target.to_xyz, source.to_xyz)).float()


def convert(data: np.ndarray, source: bytes | None, target: bytes | None) -> np.ndarray:
    """Pixels in the `source` profile as uint16 RGB in the `target` one. None stands for sRGB."""
    import imagecodecs

    result = np.empty((*data.shape[:2], 3), np.uint16)
    first, second, space = _matrix_space(source), _matrix_space(target), profile_space(source)
    for rows in bands(data):
        if first and second:
            second.encode(matrix_between(first, second) @ first.linear(data[rows]), result[rows])
            continue
        values = np.ascontiguousarray(data[rows, :, 0] if space == "GRAY" else data[rows])
        result[rows] = imagecodecs.cms_transform(
            at_depth(values, np.uint16),
            source or srgb_profile(),
            target or srgb_profile(),
            colorspace=space.lower(),
            outcolorspace="rgb",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
            flags=imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION | imagecodecs.CMS.FLAGS.NOOPTIMIZE,
        )
    return result


def to_grey(data: np.ndarray, source: bytes | None, grey: bytes | None) -> np.ndarray:
    """The luminance of RGB pixels, as uint16 (H, W, 3) in the `grey` profile; or else in sRGB's."""
    space, result = plain_space(source), np.empty((*data.shape[:2], 3), np.uint16)
    levels = np.arange(_TOP + 1, dtype=np.uint16)[None, :, None].repeat(3, 2)
    shown = convert(levels, grey, None) if grey else levels
    light = plain_space(None).linear(shown)[1].numpy().astype(float) + np.linspace(
        0, 1e-9, _TOP + 1
    )
    table = np.interp(np.linspace(0, 1, _TOP + 1) ** 2, light, np.arange(_TOP + 1)).round()
    luma = torch.from_numpy(space.to_xyz[1] / space.to_xyz[1].sum()).float()
    for rows in bands(data):
        steps = (luma @ space.linear(data[rows])).clamp_(0, 1).sqrt_().mul_(_TOP).add_(0.5).long()
        result[rows] = table[steps.numpy()].reshape(*result[rows].shape[:2], 1)
    return result


def convert_back(
    edited: np.ndarray, space: bytes | None, data: np.ndarray, own: bytes | None
) -> bool:
    """Overwrites `data` with its `edited` conversion, plus the colours that `space` could not hold.

    False, with nothing done, for profiles that are not plain enough to go both ways.
    """
    home, away = _matrix_space(own), _matrix_space(space)
    if not (home and away):
        return False
    for rows in bands(data):
        before = matrix_between(home, away) @ home.linear(data[rows])
        after = away.linear(edited[rows]).add_(before).sub_(before.clamp_(0, 1))
        home.encode(matrix_between(away, home) @ after, data[rows])
    return True


@functools.lru_cache(maxsize=64)
def same_space(first: bytes | None, second: bytes | None) -> bool:
    """By what the profiles do: there are dozens of files that all mean sRGB."""
    if first == second or profile_space(first) != profile_space(second):
        return first == second
    levels = np.array([30, 60, 110, 170, 230], np.uint8)
    probe = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    return bool(
        np.abs(as_floats(convert(probe, first, second)) - as_floats(probe)).max() < 1.5 / 255
    )


def in_space(data: np.ndarray, source: bytes | None, target: bytes | None) -> np.ndarray:
    return data if same_space(source, target) else convert(data, source, target)


def from_cmyk(inks: np.ndarray, profile: bytes | None) -> np.ndarray:
    """As sRGB of the same depth. Without a profile, the inks are taken as ideal."""
    if profile_space(profile) == "CMYK":
        return at_depth(convert(inks, profile, None), inks.dtype)
    top, result = np.iinfo(inks.dtype).max, np.empty((*inks.shape[:2], 3), inks.dtype)
    for rows in bands(inks):
        paper = 1 - as_floats(inks[rows])
        result[rows] = paper[..., :3] * paper[..., 3:] * top + 0.5
    return result


# The xy of red, green and blue, by their number in ITU-T H.273: BT.709, BT.2020 and Display P3.
SRGB_PRIMARIES, D65 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06), (0.3127, 0.3290)
_PRIMARIES = {
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    12: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}  # by their number there
_HDR_TRANSFERS = (16, 18)


@functools.lru_cache(maxsize=16)
def made_profile(
    primaries: tuple[float, ...], white: tuple[float, ...], gamma: float | None
) -> bytes:
    """With sRGB's curve if there is no `gamma`."""
    import imagecodecs

    x = np.linspace(0, 1, 1024, dtype=np.float32)
    srgb = np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
    curve: Any = {"gamma": gamma} if gamma else {"transferfunction": srgb}
    profile = imagecodecs.cms_profile("rgb", whitepoint=white, primaries=primaries, **curve)
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]  # a fixed date


def adobe_rgb_profile() -> bytes:
    return made_profile((0.64, 0.33, 0.21, 0.71, 0.15, 0.06), D65, 563 / 256)


def display_p3_profile() -> bytes:
    return made_profile(_PRIMARIES[12], D65, None)


def profile_of_codes(path: Path, primaries: int | None, transfer: int | None) -> bytes | None:
    """For a colour space that a file gives by the numbers of ITU-T H.273. None for sRGB."""
    if transfer in _HDR_TRANSFERS:
        raise InputError(f"{path} is an HDR (PQ or HLG) photo. Export it in standard range.")
    if primaries not in _PRIMARIES and transfer not in _GAMMAS:
        return None
    return made_profile(
        _PRIMARIES.get(primaries or 0, SRGB_PRIMARIES), D65, _GAMMAS.get(transfer or 0)
    )
