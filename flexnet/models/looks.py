"""The closed-form start of an HDRNet: a cubic of each colour, which may follow the photo."""

import torch
from torch import Tensor, nn

TERMS = 20  # of `cubic_terms`
FEATURES = TERMS + 27


def feature_map(thumbnail: Tensor) -> Tensor:
    """(B, 3, S, S) -> (B, FEATURES, TERMS): each feature of a pixel, as a sum of its cubic terms.

    The first are those terms. The others are what editors do by eye: they set the pixel against
    its photo's mean, contrast and range, by channel as for a white balance, and over all three.
    """
    values = thumbnail.flatten(2)
    mean, low, high = values.mean(2), values.amin(2), values.amax(2)
    spread = ((values - mean[..., None]).square().mean(2) + 1e-8).sqrt()
    zero, one = torch.zeros_like(mean), torch.ones_like(mean)
    level, contrast = (each.mean(1, keepdim=True) * one for each in (mean, spread))
    lines = [  # a channel's (origin, slope)
        (mean, 0.2 / (spread + 0.02)),
        (low, 1 / (high - low + 0.05)),
        (zero, 0.5 / (mean + 0.05)),
        (zero, 0.5 / (level + 0.05)),
        (level, 0.2 / (contrast + 0.02)),
        (mean, contrast / (spread + 0.02)),
        (zero, level),
    ]
    offsets = torch.cat([*(-origin * slope for origin, slope in lines), mean, spread], dim=1)
    slopes = torch.cat([*(slope for _, slope in lines), zero, zero], dim=1)
    terms = torch.eye(TERMS, dtype=mean.dtype, device=mean.device)
    following = offsets[..., None] * terms[0] + slopes[..., None] * terms[1:4].repeat(9, 1)
    return torch.cat([terms.expand(mean.shape[0], -1, -1), following], dim=1)


def no_bounds() -> Tensor:
    return torch.tensor([-1e4, 1e4])[:, None, None].repeat(1, FEATURES, TERMS)


def _unbounded_if_unsaid(
    _: nn.Module, weights: dict[str, Tensor], prefix: str, *__: object
) -> None:
    """Format 2 stored no bounds."""
    weights.setdefault(f"{prefix}bounds", no_bounds())


class Look(nn.Module):
    """Fitted before training, and then fixed. `grid_share` is how much the grid may add to it.

    A photo's features are held within `bounds`, so that an unusual one cannot run away with it.
    """

    weights: Tensor
    bounds: Tensor  # (2, FEATURES, TERMS)
    grid_share: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.eye(4, FEATURES)[1:].clone())
        self.register_buffer("grid_share", torch.ones(()))
        self.register_buffer("bounds", no_bounds())
        self.register_load_state_dict_pre_hook(_unbounded_if_unsaid)

    def forward(self, thumbnail: Tensor) -> Tensor:
        """(B, 3, S, S) -> the cubics (B, 3, TERMS). As a sum, which autocast leaves alone."""
        features = feature_map(thumbnail).maximum(self.bounds[0]).minimum(self.bounds[1])
        return (self.weights[:, :, None] * features[:, None]).sum(2)
