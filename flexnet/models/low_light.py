"""HDRNet behind a learned denoiser, for photos taken in the dark."""

from itertools import product

import torch
from torch import Tensor, nn

from .. import ops
from ..ops._internal import checks
from ..ops._internal.backends import backend_for
from ..ops._internal.searching import on_gpu_kernels
from ..ops.reference.bilateral import tone_curve
from . import lighting
from .denoiser import REACH, Denoiser, noise_of
from .guides import MeanGuide
from .hdrnet import HDRNet, Slicer, log_odds
from .local_tones import bilinear_shares
from .protocols import Plan
from .thumbnails import thumbnail_of_integers

_PIECE = 2048  # a multiple of the denoiser's stride
_BAND_PIXELS = 1 << 16  # which stay in a CPU's cache
_WINDOW_CELLS = 6
_TOP = 65535
PARTLY_DARK = 0.5  # the share of `well_exposed` over which the gain sets in
SMALL_SHADE = -0.4  # in log odds: a shade that is only part of a photo stays this much darker
SOLVING_STEPS = 6


class LowLightNet(HDRNet):
    """A tone curve brings a photo to the wanted brightness, a U-Net denoises it, and a bilateral
    grid sets its colours and contrast. Untold, it aims at the brightness usual in training.

    Args:
        width: the channels of the denoiser's finest level.
        grid_size, depth, thumbnail_size, dropout: as for `HDRNet`.
        well_exposed: untold, it leaves a photo with this mean value or more as it is, and
            gives a darker one a part of the usual gain. 0 gives every photo all of it.
        holds_light: go by a photo's shade and not by its mean, and give its lit parts less gain.
        measures_noise: denoise by the noise that a photo has, and not by its gain alone.
    """

    takes_brightness = True
    depends_on_fit = False

    def __init__(
        self,
        width: int = 16,
        grid_size: int = 8,
        depth: int = 8,
        thumbnail_size: int = 64,
        dropout: float = 0.0,
        well_exposed: float = 0.0,
        holds_light: bool = False,
        measures_noise: bool = False,
    ) -> None:
        super().__init__(
            grid_size=grid_size,
            depth=depth,
            thumbnail_size=thumbnail_size,
            dropout=dropout,
            pooling=True,
        )
        if not 0 <= well_exposed < 1:
            raise ValueError(
                f"well_exposed: expected a mean value from 0 to 1, got {well_exposed}."
            )
        self.well_exposed, self.holds_light = well_exposed, holds_light
        self.reach = REACH
        self.guides = nn.ModuleList([MeanGuide()])
        self.denoiser = Denoiser(checks.count("width", width, least=1), measures_noise)

    def matrices_for_muon(self) -> list[Tensor]:
        """The denoiser's alone: with Muon, the grid's network overfits."""
        return [weights for weights in self.denoiser.parameters() if weights.dim() == 4]

    def _share(self, gain: Tensor) -> Tensor:
        """Of the denoiser and the grid. With `well_exposed`, it rises from 0 for a photo that is
        not brightened, to 1 for one that is by half or more."""
        return (2 * gain - 2).clamp(0, 1) if self.well_exposed else torch.ones_like(gain)

    def _darkness(self, means: Tensor) -> Tensor:
        """The share of the usual gain that photos with these `means` (B) get."""
        if not self.well_exposed:
            return torch.ones_like(means)
        return ((1 - means / self.well_exposed) / PARTLY_DARK).clamp(0, 1)

    def plan(self, thumbnail: Tensor, brightness: Tensor | None = None) -> Plan:
        """A `brightness` of 0 stands for none."""
        with checks.full_precision(thumbnail):
            gain, gains, excess = self._gains(thumbnail, brightness)
        grids = self.grids_for(thumbnail, gains)
        shares = self._share(gain)[:, None, None, None]
        if excess is not None:  # the grid mends what darkness did, and would make lit parts clip
            relative, toned = gains / gain[:, None, None, None], tone_curve(thumbnail, gains)
            lit = lighting.lit_shares(thumbnail, relative, toned, grids.shape[2], self.depth)
            shares = shares * (1 - lit)
        identity = torch.eye(3, 4, device=grids.device)
        grids = identity + shares[..., None, None] * (grids - identity)
        return Plan(grids, gain, None, excess)

    def _gains(
        self, thumbnail: Tensor, brightness: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The shade's gain (B), that of each of the thumbnail's pixels, and the plan's `excess`."""
        means, weights = thumbnail.mean((1, 2, 3)), torch.ones_like(thumbnail[:, :1])
        darkness, change = self._darkness(means), self._usual_gain_at(means).log()
        shade = lighting.shade_of(thumbnail) if self.holds_light else None
        if shade and self.well_exposed:  # else it aims at the means of its training pairs
            means, weights, darkness = shade.mean, shade.weights, darkness.maximum(shade.backlit)
            change = self._usual_gain_at(means).log() + SMALL_SHADE * (1 - shade.share)
        wanted = log_odds(means) + darkness * change
        if brightness is not None:
            wanted = torch.where(brightness > 0, log_odds(brightness), wanted)
            weights = torch.where(brightness[:, None, None, None] > 0, 1, weights)
        excess = own_excess = None
        if shade:
            lift = wanted - log_odds((weights * thumbnail).mean((1, 2, 3)))
            excess = lighting.excess_light(thumbnail, shade, lift)
            own_excess = lighting.on_thumbnail(excess, thumbnail)

        def gains_at(gain: Tensor) -> Tensor:
            if own_excess is None:
                return gain[:, None, None, None]
            return lighting.held_gains(own_excess, gain).exp()

        gain = torch.ones_like(wanted)
        for _ in range(SOLVING_STEPS):  # a gain shifts the log odds of the mean by nearly its log
            reached = (weights * tone_curve(thumbnail, gains_at(gain))).mean((1, 2, 3))
            gain = (gain * (wanted - log_odds(reached)).exp()).clamp(1e-3, 1e3)
        if self.well_exposed:
            gain = torch.where(means > 0, gain, 1)  # black has nothing to bring out
        return gain, gains_at(gain), excess

    @staticmethod
    def within(plan: Plan, windows: Tensor) -> Plan:
        """The plan of patches. `windows` (B, 4) has their top, left, height and width, in 0..1."""
        steps = (torch.arange(_WINDOW_CELLS, device=windows.device) + 0.5) / _WINDOW_CELLS
        places = windows[:, :2, None] + windows[:, 2:, None] * steps

        def part_of(grid: Tensor) -> Tensor:
            shares = bilinear_shares(places, grid.shape[1])
            with checks.full_precision(grid):
                return torch.einsum("byi,bxj,bij...->byx...", shares[:, 0], shares[:, 1], grid)

        excess = None if plan.excess is None else part_of(plan.excess)
        return plan._replace(grids=part_of(plan.grids[0])[None], excess=excess)

    def with_noise(self, plan: Plan, images: Tensor) -> Plan:
        if not self.denoiser.measures_noise or plan.noise is not None:
            return plan
        return plan._replace(noise=noise_of(images, plan.gain).to(plan.gain))

    def enhance_patches(self, batch: dict[str, Tensor]) -> Tensor:
        plan = self.plan(batch["thumbnail"], batch["brightness"])
        return self(batch["input"], plan=self.within(plan, batch["window"]))

    def toned(
        self, images: Tensor, plan: Plan, apply: Slicer = ops.bilateral_slice_apply
    ) -> Tensor:
        plan = self.with_noise(plan, images)
        return self._denoised(tone_curve(images, self._pixel_gains(images, plan, apply)), plan)

    @staticmethod
    def _pixel_gains(images: Tensor, plan: Plan, apply: Slicer) -> Tensor:
        """(B, 1, H, W), or (B, 1, 1, 1) where all are alike."""
        if plan.excess is None:
            return plan.gain[:, None, None, None]
        grid, guide = lighting.inverse_gains(plan.excess, plan.gain), lighting.guide_of(images)
        return 1 / apply(grid[..., None, None], guide, guide[..., None][..., :0])[:, None, :, :, 0]

    def _denoised(self, bright: Tensor, plan: Plan) -> Tensor:
        clean = self.denoiser(bright, plan.gain, plan.noise)
        if self.well_exposed:
            clean = bright + self._share(plan.gain)[:, None, None, None] * (clean - bright)
        return clean if self.training else clean.clamp_(0, 1)

    def _clean_in_one_kernel(self, pixels: Tensor, plan: Plan, clean: Tensor) -> None:
        if plan.excess is None:
            grid = (1 / plan.gain).view(1, 1, 1)
        else:
            grid = lighting.inverse_gains(plan.excess, plan.gain)[0]
        level, share = self.denoiser.told(plan.gain, plan.noise)
        layers = self.denoiser.layers(level[0], share * self._share(plan.gain))
        weights = torch.cat([part.flatten() for layer in layers for part in layer])
        arguments = pixels, grid.float(), weights.float(), self.denoiser.width, clean
        backend_for(pixels).run("denoise_pixels", *arguments)

    def _clean_in_pieces(self, pixels: Tensor, plan: Plan, clean: Tensor) -> None:
        """Each piece has all that its result depends on, so that there are no seams."""
        images = pixels.float().div_(torch.iinfo(pixels.dtype).max).permute(2, 0, 1)[None]
        gains = self._pixel_gains(images, plan, ops.bilateral_slice_apply)
        gains = gains.expand(1, 1, *pixels.shape[:2])
        for top, left in product(*(range(0, length, _PIECE) for length in pixels.shape[:2])):
            y, x = max(0, top - REACH), max(0, left - REACH)
            around = ..., slice(y, top + _PIECE + REACH), slice(x, left + _PIECE + REACH)
            toned = self._denoised(tone_curve(images[around], gains[around]), plan)
            own = toned[0].permute(1, 2, 0)[top - y :, left - x :][:_PIECE, :_PIECE]
            clean[top : top + _PIECE, left : left + _PIECE] = own.float().mul(_TOP).add_(0.5).int()

    @torch.no_grad()
    def enhance_integers(
        self, pixels: Tensor, out: Tensor, strength: float = 1.0, plan: Plan | None = None
    ) -> None:
        plan = plan or self.plan(thumbnail_of_integers(pixels, self.thumbnail_size))
        plan = self.with_noise(plan, pixels.permute(2, 0, 1)[None])
        top, clean = torch.iinfo(pixels.dtype).max, torch.empty_like(pixels, dtype=torch.uint16)
        if on_gpu_kernels(pixels):
            self._clean_in_pieces(pixels, plan, clean)
        else:
            self._clean_in_one_kernel(pixels, plan, clean)
        self._fused(clean, clean, plan._replace(gain=torch.ones_like(plan.gain)), 1.0)
        step = max(1, _BAND_PIXELS // pixels.shape[1]) if pixels.is_cpu else _PIECE
        bands = (each.split(step) for each in (pixels, clean, out))
        for before, after, target in zip(*bands, strict=True):
            levels = after.float().mul_(top / _TOP)
            if strength != 1:
                levels = before.float().lerp_(levels, strength).clamp_(0, top)
            target.copy_(levels.add_(0.5).int())
