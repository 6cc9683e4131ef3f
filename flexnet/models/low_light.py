"""HDRNet behind a learned denoiser, for photos taken in the dark."""

from itertools import product

import torch
from torch import Tensor, nn

from ..ops._internal import checks
from ..ops.reference.bilateral import tone_curve
from .denoiser import REACH, Denoiser
from .guides import MeanGuide
from .hdrnet import HDRNet, log_odds
from .local_tones import bilinear_shares
from .protocols import Plan
from .thumbnails import thumbnail_of_integers

_PIECE = 384, 768  # multiples of the denoiser's stride. Its features then stay in a CPU's cache.
_WINDOW_CELLS = 6
_TOP = 65535
_PARTLY_DARK = 0.5  # the share of `well_exposed` over which the gain sets in


def _need(gain: Tensor) -> Tensor:
    """From 0, for a photo that is not brightened, to 1 for one that is by half or more."""
    return (2 * gain - 2).clamp(0, 1)


class LowLightNet(HDRNet):
    """A tone curve brings a photo to the wanted brightness, a U-Net denoises it, and a bilateral
    grid sets its colours and contrast. Untold, it aims at the brightness usual in training.

    Args:
        width: the channels of the denoiser's finest level.
        grid_size, depth, thumbnail_size, dropout: as for `HDRNet`.
        well_exposed: untold, it leaves a photo with this mean value or more as it is, and
            gives a darker one a part of the usual gain. 0 gives every photo all of it.
    """

    takes_brightness = True
    reach = REACH
    depends_on_fit = False

    def __init__(
        self,
        width: int = 16,
        grid_size: int = 8,
        depth: int = 8,
        thumbnail_size: int = 64,
        dropout: float = 0.0,
        well_exposed: float = 0.0,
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
        self.well_exposed = well_exposed
        self.guides = nn.ModuleList([MeanGuide()])
        self.denoiser = Denoiser(checks.count("width", width, least=1))

    def matrices_for_muon(self) -> list[Tensor]:
        """The denoiser's alone: with Muon, the grid's network overfits."""
        return [weights for weights in self.denoiser.parameters() if weights.dim() == 4]

    def plan(self, thumbnail: Tensor, brightness: Tensor | None = None) -> Plan:
        """A `brightness` of 0 stands for none."""
        means, change = thumbnail.mean((1, 2, 3)), self.usual_gain(thumbnail).log()
        if self.well_exposed:
            change = change * ((1 - means / self.well_exposed) / _PARTLY_DARK).clamp(0, 1)
        wanted = log_odds(means) + change
        if brightness is not None:
            wanted = torch.where(brightness > 0, log_odds(brightness), wanted)
        gain = torch.ones_like(wanted)
        for _ in range(5):  # the curve shifts each pixel's log odds alike, and nearly their mean's
            reached = tone_curve(thumbnail, gain[:, None, None, None]).mean((1, 2, 3))
            gain = (gain * (wanted - log_odds(reached)).exp()).clamp(1e-3, 1e3)
        grids = self.grids_for(thumbnail, gain)
        if self.well_exposed:
            gain = torch.where(means > 0, gain, 1)  # pure black has nothing to bring out
            identity = torch.eye(3, 4, device=grids.device)
            grids = identity + _need(gain)[:, None, None, None, None, None] * (grids - identity)
        return Plan(grids, gain)

    @staticmethod
    def within(plan: Plan, windows: Tensor) -> Plan:
        """The plan of patches. `windows` (B, 4) has their top, left, height and width, in 0..1."""
        grid = plan.grids[0]
        steps = (torch.arange(_WINDOW_CELLS, device=grid.device) + 0.5) / _WINDOW_CELLS
        shares = bilinear_shares(windows[:, :2, None] + windows[:, 2:, None] * steps, grid.shape[1])
        with checks.full_precision(grid):
            part = torch.einsum("byi,bxj,bij...->byx...", shares[:, 0], shares[:, 1], grid)
        return plan._replace(grids=part[None])

    def enhance_patches(self, batch: dict[str, Tensor]) -> Tensor:
        plan = self.plan(batch["thumbnail"], batch["brightness"])
        return self(batch["input"], plan=self.within(plan, batch["window"]))

    def toned(self, images: Tensor, plan: Plan) -> Tensor:
        bright = tone_curve(images, plan.gain[:, None, None, None])
        clean = self.denoiser(bright, plan.gain)
        if self.well_exposed:
            clean = bright + _need(plan.gain)[:, None, None, None] * (clean - bright)
        return clean if self.training else clean.clamp_(0, 1)

    @torch.no_grad()
    def enhance_integers(
        self, pixels: Tensor, out: Tensor, strength: float = 1.0, plan: Plan | None = None
    ) -> None:
        """Piece by piece, each with all that its result depends on, so that there are no seams."""
        plan = plan or self.plan(thumbnail_of_integers(pixels, self.thumbnail_size))
        top, clean = torch.iinfo(pixels.dtype).max, torch.empty_like(pixels, dtype=torch.uint16)
        starts = (
            range(0, length, step) for length, step in zip(pixels.shape, _PIECE, strict=False)
        )
        pieces = [(slice(y, y + _PIECE[0]), slice(x, x + _PIECE[1])) for y, x in product(*starts)]
        for rows, columns in pieces:
            y, x = max(0, rows.start - REACH), max(0, columns.start - REACH)
            around = pixels[y : rows.stop + REACH, x : columns.stop + REACH].float().div_(top)
            toned = self.toned(around.permute(2, 0, 1)[None], plan)[0].permute(1, 2, 0)
            own = toned[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]
            clean[rows, columns] = own.mul(_TOP).add_(0.5)
        self._fused(clean, clean, plan._replace(gain=torch.ones_like(plan.gain)), 1.0)
        for piece in pieces:
            after = clean[piece].float().mul_(top / _TOP)
            if strength != 1:
                after = pixels[piece].float().lerp_(after, strength).clamp_(0, top)
            out[piece] = after.add_(0.5)
