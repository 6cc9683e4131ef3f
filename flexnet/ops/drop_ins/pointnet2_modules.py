"""pointnet2_ops' layers. Their weights have the original's names, so that its checkpoints load."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from . import pointnet2_utils


def build_shared_mlp(mlp_spec: Sequence[int], bn: bool = True) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(mlp_spec):
        norm = [nn.BatchNorm2d(outputs)] if bn else []
        layers.extend([nn.Conv2d(inputs, outputs, 1, bias=not bn), *norm, nn.ReLU(inplace=True)])
    return layers


class _PointnetSAModuleBase(nn.Module):
    """Papers derive from it, and fill these in."""

    npoint: int | None
    groupers: nn.ModuleList
    mlps: nn.ModuleList

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor | None, Tensor]:
        """From (B, N, 3) and (B, C, N) to (B, npoint, 3) and (B, C', npoint)."""
        centres = None
        if self.npoint is not None:
            picks = pointnet2_utils.furthest_point_sample(xyz, self.npoint)
            centres = pointnet2_utils.gather_operation(xyz.mT, picks).mT.contiguous()
        scales = zip(self.groupers, self.mlps, strict=True)
        pooled = [mlp(group(xyz, centres, features)).max(3).values for group, mlp in scales]
        return centres, torch.cat(pooled, 1)


class PointnetSAModuleMSG(_PointnetSAModuleBase):
    """Samples `npoint` centres, and pools balls of several radii around each. None pools all."""

    def __init__(
        self,
        npoint: int | None,
        radii: Sequence[float | None],
        nsamples: Sequence[int | None],
        mlps: Sequence[Sequence[int]],
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__()
        self.npoint, self.groupers, self.mlps = npoint, nn.ModuleList(), nn.ModuleList()
        for radius, nsample, widths in zip(radii, nsamples, mlps, strict=True):
            if npoint is None:
                self.groupers.append(pointnet2_utils.GroupAll(use_xyz))
            elif radius is None or nsample is None:
                raise ValueError("npoint: expected None, as there is no radius or no nsample.")
            else:
                self.groupers.append(pointnet2_utils.QueryAndGroup(radius, nsample, use_xyz))
            # In place, as the original does: a list that serves twice grows twice, and so do the
            # weights in its checkpoints.
            widths = widths if isinstance(widths, list) else list(widths)
            widths[0] += 3 * use_xyz
            self.mlps.append(build_shared_mlp(widths, bn))


class PointnetSAModule(PointnetSAModuleMSG):
    """The same with one radius."""

    def __init__(
        self,
        mlp: Sequence[int],
        npoint: int | None = None,
        radius: float | None = None,
        nsample: int | None = None,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Carries features from the `known` points to the `unknown` ones, by inverse distance."""

    def __init__(self, mlp: Sequence[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self,
        unknown: Tensor,
        known: Tensor | None,
        unknow_feats: Tensor | None,
        known_feats: Tensor,
    ) -> Tensor:
        """From (B, n, 3), (B, m, 3), (B, C1, n) and (B, C2, m) to (B, mlp[-1], n)."""
        if known is None:
            carried = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            distances, idx = pointnet2_utils.three_nn(unknown, known)
            weights = nn.functional.normalize((distances + 1e-8).reciprocal(), p=1, dim=2)
            carried = pointnet2_utils.three_interpolate(known_feats, idx, weights)
        inputs = carried if unknow_feats is None else torch.cat([carried, unknow_feats], 1)
        return self.mlp(inputs[..., None])[..., 0]
