"""Enhances whole photos. Validation, evaluation and prediction all go through here."""

import copy
import functools
import glob
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._files import PathLike, existing_file, refuse_overwrite, user_path, watching_for_change
from ..._shared import quiet
from ...batch.runner import Runner, Summary
from ...batch.worklist import FileRules
from ...data.pairs.layouts import Pair
from ...data.pairs.spec import PhotoSpec
from ...errors import InputError, refuse_loss
from ...formats.images import color
from ...formats.images.files import check_writable, losses, read_image, without_losses, write_image
from ...formats.images.image import COLOR_CHUNKS, Image, at_depth
from ...formats.sidecars import sidecar_contents
from ...formats.table import by_suffix, format_of
from ...inference.predictor import Predictor
from ...models.protocols import Fused, MeasuresNoise, Plan, Planned
from ...models.thumbnails import thumbnail_of, thumbnail_of_integers
from .arrays import check_pixels
from .clips import FrameSequence, edit_video
from .light import Light
from .panoramas import blend_ends, half_turned, wraps_around
from .settings import PhotoSettings
from .temporal_smoothing import TemporalSmoother

log = logging.getLogger(__name__)


def _output_name(source: Path) -> str:
    """A RAW file becomes a TIFF, with its old suffix too if another would get that name."""
    if not format_of("raw", source):
        return source.name
    namesakes = source.parent.glob(f"{glob.escape(source.stem)}.*")
    rivals = sum(each.suffix.lower() in (".tif", *by_suffix("raw")) for each in namesakes)
    return f"{source.name if rivals > 1 else source.stem}.tif"


class PhotoEnhancer(Predictor[PhotoSpec, PhotoSettings]):
    """Enhances photos and video of any size. `flexnet.load` gives one for a photo model."""

    task, spec_type, file_kind = "enhancement", PhotoSpec, "image"
    settings_type = PhotoSettings
    smoother: TemporalSmoother | None = None  # of a copy that works on one clip
    visible: np.ndarray | None = None  # (H, W), of a copy that works on one photo with gaps
    wraps = False  # of a copy that works on one 360-degree photo

    def changed(self, **settings: Any) -> "PhotoEnhancer":
        """A copy with other settings, which shares the model."""
        other = copy.copy(self)
        other.settings = replace(self.settings, **settings)
        return other

    def with_smoother(self, smoother: TemporalSmoother) -> "PhotoEnhancer":
        """A copy for the frames of one clip."""
        if smoother.seconds and not isinstance(self.model, Planned):
            log.warning(f"{type(self.model).__name__} has no grids to smooth, and may flicker.")
        other = self.changed()
        other.smoother = smoother
        return other

    @functools.cached_property
    def profile(self) -> bytes | None:
        return self.spec.profile

    @property
    def takes_brightness(self) -> bool:
        return bool(getattr(self.model, "takes_brightness", False))

    @property
    def _sets_light(self) -> bool:
        if self.settings.brightness == "target":
            raise InputError("brightness=target is for flexnet-eval. Pass a number from 0 to 1.")
        return self.settings.brightness is not None or self.settings.exposure != 0

    def _plan(self, network: Any, images: Tensor) -> dict[str, Plan]:
        """As a keyword argument, unless the model's own will do. The `images` may be integers."""
        is_told = self.takes_brightness and self.settings.brightness is not None
        if not (is_told or self.smoother):
            return {}
        size = getattr(network, "thumbnail_size", 32)
        if images.is_floating_point():
            thumbnail = thumbnail_of(images, size)
        else:
            thumbnail = thumbnail_of_integers(images[0].permute(1, 2, 0), size)
        if self.smoother:
            self.smoother.look_at(thumbnail)
        if not isinstance(network, Planned):
            return {}
        brightness: Any = self.settings.brightness if is_told else 0
        wanted = thumbnail.new_full(thumbnail.shape[:1], brightness)
        planner = functools.partial(network.plan, brightness=wanted)
        if not self.smoother:
            return {"plan": planner(thumbnail)}
        plan = self.smoother.plan(planner, thumbnail)
        if isinstance(network, MeasuresNoise):
            plan = self.smoother.with_mean_noise(network.with_noise(plan, images))
        return {"plan": plan}

    def _stops(self, light: Light, result: Tensor) -> float:
        if self.settings.brightness is None:
            return self.settings.exposure
        if self.visible is not None:
            result = torch.from_numpy(result.numpy()[self.visible][None])
        stops = light.stops_to(float(self.settings.brightness), result, warn=not self.smoother)
        return self.smoother.stops(stops) if self.smoother else stops

    def _rendered(self, before: Tensor) -> Tensor:
        with self.network() as network:
            after = network(before, **self._plan(network, before))
            return before.lerp(after.float().clamp(0, 1), self.settings.strength).clamp_(0, 1)

    def _floats(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) in 0..1 -> a new float32 one, on the model's device."""
        sets_light, after = self._sets_light, self._rendered(images.to(self.device, torch.float32))
        for image in after if sets_light else ():
            stops = self._stops(light := Light(self.profile), image.permute(1, 2, 0))
            image.copy_(light.exposed(image.flatten(1), stops).view(image.shape))
        return after

    def _render_integers(self, pixels: Tensor, result: Tensor) -> None:
        pixels = pixels.to(self.device)
        if isinstance(self.model, Fused) and self.model.is_fused:
            target = result if pixels.is_cpu else pixels
            with self.network() as network:
                plan = self._plan(network, pixels.permute(2, 0, 1)[None])
                network.enhance_integers(pixels, target, self.settings.strength, **plan)
        else:
            top = torch.iinfo(pixels.dtype).max
            after = self._rendered(pixels.float().div_(top).permute(2, 0, 1)[None])
            target = after.mul_(top).round_()[0].permute(1, 2, 0).int()
        if target is not result:
            result.copy_(target)

    def _render_photo(self, pixels: Tensor, result: Tensor) -> None:
        """A panorama is also rendered after half a turn, where its ends lie side by side."""
        if not self.wraps:
            self._render_integers(pixels, result)
            return
        other, turned = self.changed(), half_turned(pixels)
        other.smoother = self.smoother and self.smoother.for_other_view()
        other._render_integers(turned, turned)
        self._render_integers(pixels, result)
        blend_ends(result, turned)

    def _integers(self, data: np.ndarray, out: np.ndarray) -> None:
        """Both are contiguous (H, W, 3), and may be one array."""
        if self._sets_light:  # through 16 bits, so that a gain leaves no gaps between levels
            scale = 65535 // np.iinfo(data.dtype).max
            deep = torch.from_numpy(np.multiply(data, scale, dtype=np.uint16))
            self._render_photo(deep, deep)
            light = Light(self.profile)
            light.expose(deep, self._stops(light, deep), torch.from_numpy(out))
            return
        with quiet:  # of a read-only array, which is only read
            pixels = torch.from_numpy(data)
        self._render_photo(pixels, torch.from_numpy(out))

    def __call__(  # type: ignore[override]
        self, pixels: Any, *, brightness: float | None = None, exposure: float | None = None
    ) -> Any:
        """A new array of the same kind as `pixels`, which are RGB in the model's colour space.

        They are a NumPy array (H, W, 3) of uint8, uint16 or floats in 0..1, or a tensor
        (B, 3, H, W) of floats in 0..1. The result has no gradient. A `brightness` or an `exposure`
        replaces this enhancer's own.
        """
        if brightness is not None or exposure is not None:
            return self.changed(brightness=brightness, exposure=exposure or 0)(pixels)
        if not isinstance(pixels, Tensor):
            pixels = np.asarray(pixels)
        check_pixels(pixels)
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
        if self.settings.strength == 0 and not self._sets_light:
            return
        if wraps_around(image) and not self.wraps:
            (for_panorama := self.changed()).wraps = True
            for_panorama.enhance(image)
            return
        if not image.data.flags.writeable:
            image.data = image.data.copy()
        mask = image.mask
        if image.alpha is not None and (
            self.settings.brightness is not None or self.takes_brightness
        ):
            mask = (image.alpha > 0) & (True if mask is None else mask)
        if image.nodata is None and mask is None:
            self._enhance_colors(image)
            return
        before = image.data.copy()
        is_missing = before == (-1 if image.nodata is None else image.nodata)
        is_missing |= False if mask is None else ~mask[..., None]
        if (is_empty := is_missing.all(2)).all():
            return
        # An empty border must not count as a dark part of the scene.
        image.data[is_empty] = before[~is_empty][:: 1 + is_empty.size // 100_000].mean(0)
        with_gaps = self.changed()
        with_gaps.visible = ~is_empty
        with_gaps._enhance_colors(image)
        if image.nodata is not None:
            nearest = image.nodata + (1 if image.nodata < 128 else -1)
            image.data[image.data == image.nodata] = nearest
        np.copyto(image.data, before, where=is_missing)

    def _enhance_colors(self, image: Image) -> None:
        has_grey_profile = color.profile_space(image.icc_profile) == "GRAY"
        if color.same_space(image.icc_profile, self.profile) and not image.is_grey:
            self.enhance_pixels(image.data)
            return
        converted = color.convert(image.data, image.icc_profile, self.profile)
        self.enhance_pixels(converted)
        if image.is_grey or has_grey_profile:
            image.icc_profile = image.icc_profile if has_grey_profile else None
            grey = color.to_grey(converted, self.profile, image.icc_profile)
            image.data = at_depth(grey, image.data.dtype)
        elif not color.convert_back(converted, self.profile, image.data, image.icc_profile):
            image.data = at_depth(converted, image.data.dtype)
            image.icc_profile = self.profile or color.srgb_profile()
            image.png_chunks = [c for c in image.png_chunks if c[0] not in COLOR_CHUNKS]

    def predict_file(self, source: PathLike, target: PathLike) -> int:
        """Write an enhanced copy of a photo or a clip, in the format of `target`.

        Returns its number of frames.
        """
        source, target, settings = existing_file(source), user_path(target), self.settings
        refuse_overwrite(source, target)
        if format_of("video", source):
            smoother = TemporalSmoother(settings.smoothing)
            enhance = self.with_smoother(smoother).enhance
            return edit_video(source, target, enhance, smoother, settings, self.takes_brightness)
        self.edit_photo(source, target, self.enhance)
        return 1

    def edit_photo(self, source: Path, target: Path, edit: Callable[[Image], None]) -> None:
        check_writable(target)
        check_unchanged, image = watching_for_change(source), read_image(source)
        if self.settings.discard:
            image = without_losses(image, target)
        refuse_loss(source, target, losses(image, target))
        edit(image)
        check_unchanged()
        write_image(target, image, self.settings.quality, sidecars=sidecar_contents(source))

    def _file_rules(self) -> FileRules:
        return FileRules(by_suffix("image", "raw", "video"), lambda path: None, _output_name)

    def _run(self, runner: Runner) -> Summary:
        if not self.settings.sequence:
            return runner.run(lambda job: self.predict_file(*job), self.settings.workers)
        frames = FrameSequence(
            runner, lambda: self.with_smoother(TemporalSmoother(self.settings.smoothing))
        )
        return runner.run(frames.do, context_of=frames.context_of)
