"""Enhances whole photos. Validation, evaluation and prediction all go through here."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._files import PathLike, refuse_overwrite, watching_for_change
from ...data.pairs.finding import Pair
from ...data.pairs.spec import PhotoSpec
from ...errors import InputError
from ...formats.images import color
from ...formats.images.files import check_writable, read_image, write_image
from ...formats.images.image import COLOR_CHUNKS, Image, at_depth
from ...models.protocols import Fused
from ..predictor import Predictor

_SHAPES = "a NumPy array (H, W, 3) of uint8, uint16 or floats, or a float tensor (B, 3, H, W)"


def _check_pixels(pixels: np.ndarray | Tensor) -> None:
    if isinstance(pixels, Tensor):
        floats = pixels.is_floating_point()
        fits = floats and pixels.ndim == 4 and pixels.shape[1] == 3
    else:
        floats = pixels.dtype.kind == "f"
        fits = (floats or pixels.dtype.str[1:] in ("u1", "u2")) and pixels.shape[2:] == (3,)
    if not fits or 0 in pixels.shape:
        raise InputError(f"pixels: expected {_SHAPES}, got {pixels.dtype} {tuple(pixels.shape)}.")
    # Resampling overshoots a little. Far more than that is another scale.
    if floats and not -0.5 <= (low := pixels.min().item()) <= (high := pixels.max().item()) <= 1.5:
        peak = low if not -0.5 <= low <= 1.5 else high
        raise InputError(
            f"pixels: expected floats in 0..1, got {peak:g}. Scale them, or pass integers."
        )


class PhotoEnhancer(Predictor):
    """Runs `model`, on its own device, on photos of any size.

    Args:
        strength: 0 leaves a photo as it is, 1 is the model's result, and more exaggerates it.
        quality: of JPEG, lossy WebP and HEIC files, from 1 to 100.
        workers: how many files of a folder are in flight at once.
    """

    task, spec_type, file_kind = "enhancement", PhotoSpec, "image"

    def __init__(
        self,
        model: nn.Module,
        spec: PhotoSpec,
        strength: float = 1.0,
        quality: int = 95,
        workers: int = 3,
        precision: str | int | None = None,
    ) -> None:
        super().__init__(model, spec, precision)
        if not 0 <= strength <= 10:
            raise InputError(f"strength: expected a number from 0 to 10, got {strength}.")
        if not 1 <= quality <= 100:
            raise InputError(f"quality: expected a number from 1 to 100, got {quality}.")
        if workers < 1:
            raise InputError(f"workers: expected a whole number of 1 or more, got {workers!r}.")
        self.profile, self.strength, self.quality = spec.profile, strength, quality
        self.workers = workers

    def _floats(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) in 0..1 -> a new float32 one, on the model's device."""
        before = images.to(self.device, torch.float32)
        with self.network() as network:
            return before.lerp(network(before).float().clamp(0, 1), self.strength).clamp_(0, 1)

    def _integers(self, data: np.ndarray, out: np.ndarray) -> None:
        """Both are contiguous (H, W, 3), and may be one array."""
        with warnings.catch_warnings(action="ignore"):  # of a read-only array, which is only read
            pixels, result = torch.from_numpy(data).to(self.device), torch.from_numpy(out)
        if isinstance(self.model, Fused) and self.model.is_fused:
            target = result if pixels.is_cpu else pixels
            with self.network() as network:
                network.enhance_integers(pixels, target, self.strength)
        else:
            top = np.iinfo(data.dtype).max
            after = self._floats(pixels.float().div_(top).permute(2, 0, 1)[None])
            target = after.mul_(top).round_()[0].permute(1, 2, 0).int()
        result.copy_(target)

    def __call__(self, pixels: Any) -> Any:  # type: ignore[override]
        """A new array of the same kind as `pixels`, which are RGB in the model's colour space.

        They are a NumPy array (H, W, 3) of uint8, uint16 or floats in 0..1, or a tensor
        (B, 3, H, W) of floats in 0..1. The result has no gradient.
        """
        if not isinstance(pixels, Tensor):
            pixels = np.asarray(pixels)
        _check_pixels(pixels)
        if isinstance(pixels, Tensor):
            return self._floats(pixels.detach()).to(pixels)
        if pixels.dtype.kind == "f":
            images = torch.from_numpy(np.array(pixels, np.float32)).permute(2, 0, 1)[None]
            after = self._floats(images)[0].permute(1, 2, 0).cpu().numpy()
            return np.ascontiguousarray(after, pixels.dtype)
        data = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
        self._integers(data, out := np.empty_like(data))
        return out.astype(pixels.dtype, copy=False)

    def predict_item(self, item: Pair) -> Image:
        self.enhance(image := read_image(item.input))
        return image

    def enhance_pixels(self, data: np.ndarray) -> None:
        """In place, on uint8 or uint16 (H, W, 3) in the model's colour space."""
        if not data.flags.writeable:
            raise InputError("This array is read-only. Call the model on it, to get a new one.")
        if data.flags.c_contiguous and data.dtype.isnative:
            self._integers(data, data)
        else:
            data[:] = self(data)

    def enhance(self, image: Image) -> None:
        """In place. The photo keeps its own colour space, where that can be converted back to."""
        if self.strength == 0:
            return
        if not image.data.flags.writeable:
            image.data = image.data.copy()
        if image.nodata is None and image.mask is None:
            self._enhance_colors(image)
            return
        before = image.data.copy()
        is_missing = before == (-1 if image.nodata is None else image.nodata)
        is_missing |= False if image.mask is None else ~image.mask[..., None]
        if (is_empty := is_missing.all(2)).all():
            return
        # An empty border must not count as a dark part of the scene.
        image.data[is_empty] = before[~is_empty][:: 1 + is_empty.size // 100_000].mean(0)
        self._enhance_colors(image)
        if image.nodata is not None:
            image.data[image.data == image.nodata] = image.nodata + (
                1 if image.nodata < 128 else -1
            )
        np.copyto(image.data, before, where=is_missing)

    def _enhance_colors(self, image: Image) -> None:
        if color.same_space(image.icc_profile, self.profile):
            self.enhance_pixels(image.data)
            return
        converted = color.convert(image.data, image.icc_profile, self.profile)
        self.enhance_pixels(converted)
        if not color.convert_back(converted, self.profile, image.data, image.icc_profile):
            image.data = at_depth(converted, image.data.dtype)
            image.icc_profile = self.profile or color.srgb_profile()
            image.png_chunks = [c for c in image.png_chunks if c[0] not in COLOR_CHUNKS]

    def enhance_file(self, source: PathLike, target: PathLike) -> None:
        """Write an enhanced copy of a photo, in the format of `target`."""
        refuse_overwrite(Path(source), Path(target))
        check_writable(Path(target))
        check_unchanged = watching_for_change(Path(source).expanduser())
        self.enhance(image := read_image(source))
        check_unchanged()
        write_image(target, image, self.quality)

    def predict_file(self, source: PathLike, target: PathLike) -> None:
        self.enhance_file(source, target)
