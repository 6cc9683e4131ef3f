"""What a model may offer beside `forward`. Each is optional, and is used where it is found."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from torch import Tensor, nn


@runtime_checkable
class Foldable(Protocol):
    def folded(self) -> nn.Module:
        """A faster network that computes the same in evaluation."""


@runtime_checkable
class HasBackbone(Protocol):
    def features(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Each point's vector (N, C) before the head. N may be 0."""


@runtime_checkable
class KnowsItsMemory(Protocol):
    bytes_per_point: int  # at the peak of inference


@runtime_checkable
class NamesItsMatrices(Protocol):
    def matrices_for_muon(self) -> list[Tensor]:
        """The weights, of convolutions too, that `optimizer="muon"` does not leave to AdamW."""


@runtime_checkable
class Calibrated(Protocol):
    def calibrate(self, input_means: Tensor, target_means: Tensor) -> None:
        """Called before training, with the mean values (N) of training pairs."""


@runtime_checkable
class PatchTrained(Protocol):
    def enhance_patches(self, batch: dict[str, Tensor]) -> Tensor:
        """The output for a batch of `data.patches=true`, which such a network needs."""


@runtime_checkable
class WarmsUp(Protocol):
    def frozen_in_first_epoch(self) -> list[Tensor]:
        """The parameters that a long run does not train until its second epoch."""


@runtime_checkable
class ColorFitted(Protocol):
    @property
    def has_color_fit(self) -> bool:
        """Whether a closed-form fit of the colours goes before its grid."""

    @property
    def depends_on_fit(self) -> bool:
        """Whether its weights need the fit that they were trained on. Else `init=` fits anew."""

    def set_color_fit(self, weights: Tensor, bounds: Tensor, follows_exposure: bool) -> None: ...

    def set_grid_share(self, share: float) -> None:
        """How much its grid may add to that fit."""

    def usual_gain(self, thumbnail: Tensor) -> Tensor: ...


@runtime_checkable
class Guided(Protocol):
    def guide_map(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) -> (B, H, W) in 0..1, which reports show."""


@runtime_checkable
class Fused(Protocol):
    @property
    def is_fused(self) -> bool: ...

    def enhance_integers(self, pixels: Tensor, out: Tensor, strength: float = 1.0) -> None:
        """From uint8 or uint16 (H, W, 3) to the same, if `is_fused`."""


@runtime_checkable
class Sliced(Protocol):
    def render(
        self, images: Tensor, thumbnail: Tensor | None, apply: Callable[..., Tensor]
    ) -> Tensor:
        """`forward`, with `apply` in the place of `ops.bilateral_slice_apply`, for export."""


class Plan(NamedTuple):
    """All that a thumbnail decides about its photo. Video smooths it from frame to frame."""

    grids: Tensor  # (levels, B, G, G, depth, 3, 4)
    gain: Tensor  # (B), of the tone curve
    look: Tensor | None = None  # (B, 3, 20), a cubic of each colour
    excess: Tensor | None = None  # (B, G, G, depth) of light, which holds the gain back
    noise: Tensor | None = None  # (B). It alone needs the pixels, and is measured last.


@runtime_checkable
class Planned(Protocol):
    """Its `forward` and any `enhance_integers` also take `plan=`, in place of their own."""

    thumbnail_size: int
    takes_brightness: bool  # whether it has learnt to reach a given one

    def plan(self, thumbnail: Tensor, brightness: Tensor | None = None) -> Plan:
        """For thumbnails (B, 3, S, S), and the mean values (B) that the results should have."""


@runtime_checkable
class MeasuresNoise(Protocol):
    def with_noise(self, plan: Plan, images: Tensor) -> Plan:
        """The plan with the `noise` of `images` (B, 3, H, W), which may be integers."""
