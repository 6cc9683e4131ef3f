"""HDRNet (Gharbi et al., 2017): a thumbnail predicts a grid of colour matrices for a photo."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import ops
from ..ops._internal import checks
from ..ops.bilateral import enhance_pixels
from ..ops.reference.bilateral import apply_look, smoothed, tone_curve
from ..store.instantiate import Rebuildable
from .guides import CurvesGuide, PointwiseGuide
from .local_tones import LocalTones, resized
from .looks import Look
from .protocols import Plan
from .thumbnails import thumbnail_of, thumbnail_of_integers

Slicer = Callable[..., Tensor]  # like `ops.bilateral_slice_apply`
_GUIDES = {"curves": CurvesGuide, "pointwise": PointwiseGuide}


def _halving(inputs: int, outputs: int) -> list[nn.Module]:
    # TensorFlow's "SAME", which pads only after the image.
    return [nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(inputs, outputs, 3, stride=2), nn.ReLU(True)]


def log_odds(means: Tensor) -> Tensor:
    means = means.clamp(1e-3, 1 - 1e-3)
    return (means / (1 - means)).log()


class HDRNet(nn.Module, Rebuildable):
    """Enhances photos of any size.

    Args:
        guide: "curves" or "pointwise".
        levels: 1, or 3 for the pyramid, where each size has its own guide and matrices.
        grid_size: the grid has grid_size x grid_size x `depth` cells.
        thumbnail_size: grid_size times a power of two.
        auto_exposure: first bring each photo to the brightness that `calibrate` found usual for
            it, with a tone curve. Dark photos then spread over the guide's bins.
        identity_start: begin as the identity, not with random matrices.
        dropout: of the global features.
        pooling: average the global features over the photo. The network then cannot tell where
            things are, and is slower to overfit a few scenes.
        denoise: from 0 to 1, how far to smooth each pixel with its eight neighbours, before a gain
            amplifies its noise. Not in training, whose pixels are a scattered sample.
        color_fit: with `identity_start`, put a closed-form fit of the colours before the grid.
        local_tones: with `identity_start`, make the grid this many times finer, and add tone curves
            that follow the local histograms. 0 for none.
    """

    exposure: Tensor
    takes_brightness = False

    def __init__(
        self,
        guide: str = "curves",
        levels: int = 1,
        channel_multiplier: int = 1,
        grid_size: int = 16,
        depth: int = 8,
        thumbnail_size: int = 256,
        auto_exposure: bool = True,
        identity_start: bool = True,
        dropout: float = 0.0,
        pooling: bool = False,
        denoise: float = 0.0,
        color_fit: bool = False,
        local_tones: int = 0,
    ) -> None:
        super().__init__()
        checks.one_of("guide", guide, *_GUIDES)
        sizes = {"levels": levels, "channel_multiplier": channel_multiplier, "depth": depth}
        for name, value in sizes.items():
            checks.count(name, value, least=1)
        checks.count("grid_size", grid_size, least=4)
        halvings = round(math.log2(max(thumbnail_size, 1) / grid_size))
        if halvings < 1 or grid_size << halvings != thumbnail_size:
            raise ValueError(
                f"thumbnail_size: expected grid_size ({grid_size}) times 2, 4, 8 or a higher power "
                f"of two, got {thumbnail_size}."
            )
        if not 0 <= denoise <= 1:
            raise ValueError(f"denoise: expected a number from 0 to 1, got {denoise}.")
        self.look = Look() if color_fit and identity_start else None
        self.depth, self.thumbnail_size, self.denoise = depth, thumbnail_size, denoise
        self.auto_exposure, self.identity_start = auto_exposure, identity_start
        self.pooling = pooling
        self.reach = 1 if denoise else 0  # in pixels, beyond which nothing changes `toned`
        widths = [3, *(8 * channel_multiplier << step for step in range(halvings))]
        wide, cells = 64 * channel_multiplier, 1 if pooling else (grid_size // 4) ** 2
        self.splat = nn.Sequential(
            *(m for i in range(halvings) for m in _halving(*widths[i : i + 2]))
        )
        self.local = nn.Sequential(
            nn.Conv2d(widths[-1], wide, 3, padding=1),
            nn.ReLU(True),
            nn.Conv2d(wide, wide, 3, padding=1, bias=False),
        )
        self.scene = nn.Sequential(
            *_halving(widths[-1], wide),
            *_halving(wide, wide),
            nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()) if pooling else nn.Flatten(),
            nn.Dropout(dropout),
            *(nn.Linear(wide * cells, 4 * wide), nn.ReLU(True)),
            *(nn.Linear(4 * wide, 2 * wide), nn.ReLU(True), nn.Linear(2 * wide, wide)),
        )
        self.brightness = nn.Linear(3, wide, bias=False) if auto_exposure else None
        self.matrices = nn.Conv2d(wide, levels * depth * 12, 1)
        self.guides = nn.ModuleList(_GUIDES[guide]() for _ in range(levels))
        self.register_buffer("exposure", torch.zeros(2))  # the log gain's slope and intercept
        for layer in (*self.splat, *self.local, *self.scene):
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
        checks.one_of("local_tones", local_tones, 0, 1, 2, 4, 8)
        fine = min(grid_size * local_tones, thumbnail_size)
        self.tones = LocalTones(fine, depth) if fine and identity_start else None
        if identity_start:
            nn.init.zeros_(self.matrices.weight)
            nn.init.zeros_(self.matrices.bias)  # type: ignore[arg-type]

    @torch.no_grad()
    def calibrate(self, input_means: Tensor, target_means: Tensor) -> None:
        """Fits the auto exposure to the mean values (N) of training pairs."""
        before = log_odds(input_means)
        change, centered = log_odds(target_means) - before, before - before.mean()
        slope = (centered * change).mean() / (centered.square().mean() + 0.01)
        self.exposure.copy_(torch.stack([slope, change.mean() - slope * before.mean()]))

    @property
    def has_color_fit(self) -> bool:
        return self.look is not None

    @property
    def depends_on_fit(self) -> bool:
        return self.look is None or bool(self.look.grid_share)

    def set_color_fit(self, weights: Tensor, bounds: Tensor, follows_exposure: bool) -> None:
        assert self.look is not None
        self.look.weights.copy_(weights)
        self.look.bounds.copy_(bounds)
        self.exposure.mul_(follows_exposure)

    def set_grid_share(self, share: float) -> None:
        assert self.look is not None
        self.look.grid_share.fill_(share)

    def frozen_in_first_epoch(self) -> list[Tensor]:
        """In a new model, all but the guides and the shared weights of the local tones.

        Those few cannot overfit. If later epochs do, the first remains the best checkpoint.
        """
        if self.tones is None or self.matrices.weight.any():
            return []
        trained = ("guides.", "tones.shared")
        return [value for name, value in self.named_parameters() if not name.startswith(trained)]

    def usual_gain(self, thumbnail: Tensor) -> Tensor:
        """(B, 3, S, S) -> (B): that of the calibrated tone curve."""
        return self._usual_gain_at(thumbnail.mean((2, 3)).mean(1))

    def _usual_gain_at(self, means: Tensor) -> Tensor:
        gain = (self.exposure[0] * log_odds(means) + self.exposure[1]).exp()
        return gain if self.auto_exposure else torch.ones_like(gain)

    def grids_for(self, thumbnail: Tensor, gains: Tensor) -> Tensor:
        """(levels, B, G, G, depth, 3, 4), for photos that pass tone curves of those `gains`:
        (B, 1, 1, 1), or (B, 1, S, S)."""
        means, toned = thumbnail.mean((2, 3)), thumbnail
        if self.brightness is not None:
            toned = tone_curve(thumbnail, gains)
            thumbnail = 2 * toned - 1
        features = self.splat(thumbnail.contiguous(memory_format=torch.channels_last))
        scene = self.scene(features)
        if self.brightness is not None:
            scene = scene + self.brightness(log_odds(means) / 2)
        fused = (self.local(features) + scene[:, :, None, None]).relu()
        values = self.matrices(fused)
        if self.tones is not None:
            values = resized(values, self.tones.size)
        grids = (
            values.permute(0, 2, 3, 1)
            .unflatten(3, (len(self.guides), self.depth, 3, 4))
            .movedim(3, 0)
        )
        if self.identity_start:
            grids = 0.3 * grids.to(means.dtype)  # small steps away from a good start
            if self.tones is not None:
                grids = torch.cat([grids[:1] + self.tones(toned), grids[1:]])
            if self.look is not None and not self.training:
                grids = grids * self.look.grid_share
            grids = torch.cat([grids[:1] + torch.eye(3, 4, device=grids.device), grids[1:]])
        return grids

    def predict_grids(self, thumbnail: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, S, S) -> grids (levels, B, G, G, depth, 3, 4) and the tone curves' gains (B)."""
        gain = self.usual_gain(thumbnail)
        return self.grids_for(thumbnail, gain[:, None, None, None]), gain

    def plan(self, thumbnail: Tensor, brightness: Tensor | None = None) -> Plan:
        grids, gain = self.predict_grids(thumbnail)
        if self.look is None:
            return Plan(grids, gain)
        return Plan(grids, gain, self.look(tone_curve(thumbnail, gain[:, None, None, None])))

    def _planned(self, images: Tensor, thumbnail: Tensor | None) -> Plan:
        checks.shape("images", images, "B", 3, "H", "W")
        if thumbnail is None:
            with checks.full_precision(images):
                thumbnail = thumbnail_of(images, self.thumbnail_size)
        return self.plan(thumbnail)

    def toned(
        self, images: Tensor, plan: Plan, apply: Slicer = ops.bilateral_slice_apply
    ) -> Tensor:
        """What the guides and the matrices see."""
        if self.denoise and not self.training:
            images = smoothed(images, self.denoise)
        if self.auto_exposure:
            images = tone_curve(images, plan.gain[:, None, None, None])
        if plan.look is None:
            return images
        with checks.full_precision(images):
            return apply_look(images, plan.look, 1)

    def render(
        self,
        images: Tensor,
        thumbnail: Tensor | None,
        apply: Slicer,
        plan: Plan | None = None,
    ) -> Tensor:
        """`forward`, with `apply` in the place of `ops.bilateral_slice_apply`."""
        plan = plan or self._planned(images, thumbnail)
        grids, sizes = plan.grids, [self.toned(images, plan, apply)]
        for _ in self.guides[1:]:
            half = [(length + 1) // 2 for length in sizes[-1].shape[2:]]
            sizes.append(F.interpolate(sizes[-1], half, mode="bilinear"))
        result = None
        for level in reversed(range(len(sizes))):
            pixels = sizes[level].permute(0, 2, 3, 1).contiguous()
            with checks.full_precision(pixels):  # half precision would band the guide
                part = apply(grids[level], self.guides[level](pixels), pixels).permute(0, 3, 1, 2)
            if result is not None:
                part = part + F.interpolate(result, part.shape[2:], mode="bilinear")
            result = part
        assert result is not None
        return result

    def forward(
        self, images: Tensor, thumbnail: Tensor | None = None, plan: Plan | None = None
    ) -> Tensor:
        """(B, 3, H, W) in 0..1 -> the same, unclipped. `thumbnail` is made if it is not given."""
        return self.render(images, thumbnail, ops.bilateral_slice_apply, *[plan] if plan else ())

    def guide_map(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) -> (B, H, W): the depth at which each pixel reads the grid."""
        return self.guides[0](self.toned(images, self._planned(images, None)).permute(0, 2, 3, 1))

    @property
    def is_fused(self) -> bool:
        return len(self.guides) == 1

    @torch.no_grad()
    def enhance_integers(
        self, pixels: Tensor, out: Tensor, strength: float = 1.0, plan: Plan | None = None
    ) -> None:
        """The fused path, from uint8 or uint16 `pixels` (H, W, 3) to `out`, which may be them."""
        if not self.is_fused:
            raise ValueError("A pyramid has no fused path. Call the model on a float image.")
        plan = plan or self.plan(thumbnail_of_integers(pixels, self.thumbnail_size))
        self._fused(pixels, out, plan, strength)

    def _fused(self, pixels: Tensor, out: Tensor, plan: Plan, strength: float) -> None:
        guide: Any = self.guides[0]
        units, bias = guide.units()
        settings = float(bias), guide.sigmoid, self.denoise, float(plan.gain), strength
        look = None if plan.look is None else plan.look[0].float()
        enhance_pixels(out, pixels, plan.grids[0].float(), units, *settings, look)
