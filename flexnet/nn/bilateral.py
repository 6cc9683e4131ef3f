"""Per-view colour correction, as Gaussian-splatting trainers use it."""

import torch
from torch import Tensor, nn

from .. import ops


class BilateralGrid(nn.Module):
    """One learnable grid of 3x4 colour matrices per view, each starting as the identity."""

    def __init__(self, num_views: int, height: int = 16, width: int = 16, depth: int = 8) -> None:
        super().__init__()
        self.grids = nn.Parameter(torch.eye(3, 4).repeat(num_views, height, width, depth, 1, 1))

    def forward(self, images: Tensor, views: Tensor | int) -> Tensor:
        """Correct images (B, H, W, 3) with the grids of `views` (B), guided by their luma.

        One image (H, W, 3) takes one view.
        """
        if images.dim() == 3:
            return self(images[None], views)[0]
        if isinstance(views, int):
            grids = self.grids[views].expand(len(images), *self.grids.shape[1:])
        else:
            grids = self.grids[views.reshape(-1)]
        red, green, blue = images.unbind(-1)
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        return ops.bilateral_slice_apply(grids, luma, images, align_corners=True)

    def tv_loss(self) -> Tensor:
        """The mean squared step between adjoining cells, summed over the three axes."""
        steps = [self.grids.diff(dim=axis) for axis in (1, 2, 3) if self.grids.shape[axis] > 1]
        return sum((step.square().mean() for step in steps), self.grids.sum() * 0)
