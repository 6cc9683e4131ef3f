"""Enhances whole photos. Validation, evaluation and prediction all go through here."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from .._files import PathLike, refuse_overwrite
from ..data.image_files import color
from ..data.image_files.files import check_writable, read_image, write_image
from ..data.image_files.image import Image, at_depth
from ..data.image_files.png import COLOR_CHUNKS
from ..data.pairs.spec import PhotoSpec
from ..errors import InputError
from .checkpoint import Checkpoint


class PhotoEnhancer:
    """Runs `model`, on its own device, on 8- or 16-bit photos.

    Args:
        strength: 0 leaves a photo as it is, 1 is the model's result, and more exaggerates it.
        quality: of JPEG, lossy WebP and HEIC files, from 1 to 100.
    """

    def __init__(
        self, model: nn.Module, spec: PhotoSpec, strength: float = 1.0, quality: int = 95
    ) -> None:
        if not 0 <= strength <= 10:
            raise InputError(f"strength: expected a number from 0 to 10, got {strength}.")
        if not 1 <= quality <= 100:
            raise InputError(f"quality: expected a number from 1 to 100, got {quality}.")
        self.model: Any = model.eval()
        self.profile, self.strength, self.quality = spec.profile, strength, quality
        self.device = next(model.parameters()).device

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, device: str | torch.device = "cpu", **settings: Any
    ) -> "PhotoEnhancer":
        model = checkpoint.expect("enhancement").build_model().to(device)
        return cls(model, PhotoSpec(**checkpoint.preprocessing), **settings)

    @torch.no_grad()
    def enhance_pixels(self, data: np.ndarray) -> None:
        """In place, on contiguous uint8 or uint16 (H, W, 3) in the model's colour space."""
        host, top = torch.from_numpy(data), np.iinfo(data.dtype).max
        pixels = host.to(self.device)
        if getattr(self.model, "is_fused", False):
            self.model.enhance_integers(pixels, pixels, self.strength)
        else:
            before = pixels.float().div_(top).permute(2, 0, 1)[None]
            after = before.lerp_(self.model(before).float().clamp_(0, 1), self.strength)
            pixels = after.clamp_(0, 1).mul_(top).round_()[0].permute(1, 2, 0).int()
        host.copy_(pixels)

    def enhance(self, image: Image) -> None:
        """In place. The photo keeps its own colour space, where that can be converted back to."""
        if self.strength == 0:
            return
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
        image = read_image(source)
        self.enhance(image)
        write_image(target, image, self.quality)
