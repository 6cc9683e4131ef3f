"""The default backbone for points."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .. import ops
from ..ops._internal import checks
from ..ops.pooling import GEOMETRY_CHANNELS
from .backbone import Backbone
from .blocks import AddMlp, Dense, FlexBlock, Linear, MlpBlock
from .folded import FoldedEncoder, FoldedNet
from .heads import PointHead, ShapeHead
from .pyramid import Level, Pyramid, build_pyramid
from .terrain import CHANNELS_PER_CELL


class FlexConvNet(Backbone):
    """A U-shaped backbone of flex-convolutions, for packed clouds.

    Args:
        num_classes: if given, it gets a `PointHead` with that many outputs, or a `ShapeHead`.
        voxel_size: the first level's voxel, in the unit of the points. Z is up.
        widths: the channels of each level.
        depths: each level's number of blocks on the way down.
        decoder: what each level has on the way back up: "flex", one more block, or "mlp".
        expansion: how much wider the MLP inside a block is.
        growth: how much larger each level's voxels are than the last's.
        conv: "depthwise", or "dense" as in the paper.
        sampling: "voxel", or "idiss" as in the paper, for the levels after the first.
        max_branch: add each neighbourhood's maximum to its flex-convolution.
        height_cells: cell sizes, in voxels, for the height above the lowest point nearby. Each
            is a multiple of the one before.
        refine: let a point's own features and place in its voxel change its label.
        terrain_cells: cell sizes like `height_cells`, for each point's height above the lowest
            surface nearby. Unlike those heights, these do not change with the slope.
        anchored: start each column of voxels at its lowest point, so altitude changes no label.
        encoder_only: leave out the decoder, as for a `ShapeHead`.
        coarsening: makes the voxels of every level so many times as large, which costs less. The
            heights' cells stay as they are.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int | None = None,
        voxel_size: float = 1.0,
        widths: Sequence[int] = (32, 48, 80, 128),
        depths: Sequence[int] = (1, 1, 2, 2),
        decoder: str = "flex",
        expansion: int = 1,
        neighbors: int = 12,
        growth: float = 2.5,
        conv: str = "depthwise",
        sampling: str = "voxel",
        max_branch: bool = True,
        drop_path: float = 0.0,
        height_cells: Sequence[float] = (2, 6, 18),
        refine: bool = True,
        terrain_cells: Sequence[float] = (),
        anchored: bool = False,
        encoder_only: bool = False,
        coarsening: float = 1.0,
    ) -> None:
        super().__init__()
        checks.one_of("decoder", decoder, "flex", "mlp")
        checks.one_of("conv", conv, "depthwise", "dense")
        checks.one_of("sampling", sampling, "voxel", "idiss")
        if not widths or len(widths) != len(depths):
            raise ValueError(f"depths: expected one for each of the widths {widths}, got {depths}.")
        self.voxel_size, self.growth, self.sampling = voxel_size, growth, sampling
        self.neighbors = checks.count("neighbors", neighbors, least=1)
        self.height_cells, self.terrain_cells = tuple(height_cells), tuple(terrain_cells)
        self.in_channels, self.anchored, self.coarsening = in_channels, anchored, coarsening
        in_channels += CHANNELS_PER_CELL * len(terrain_cells)
        # Measured peak memory of inference, for a scan in which every point has its own voxel.
        shrinking = sum(width / 2**depth for depth, width in enumerate(widths))
        self.bytes_per_point = round(300 + 8 * (in_channels + neighbors + shrinking))
        # The constant channel stands in where there is no input at all.
        inputs = [in_channels + 2 * len(height_cells) + 1, *widths[:-1]]
        self.enter = nn.ModuleList(map(Dense, inputs, widths))
        self.shape = nn.ModuleList(AddMlp(GEOMETRY_CHANNELS, width, width) for width in widths)

        def block(width: int) -> FlexBlock:
            return FlexBlock(width, expansion, neighbors, conv == "dense", max_branch, drop_path)

        self.blocks = nn.ModuleList(
            nn.ModuleList(block(width) for _ in range(depth))
            for width, depth in zip(widths, depths, strict=True)
        )
        self.encoder_only = encoder_only
        self.out_channels = widths[-1] if encoder_only else widths[0]
        self.point_head = None
        if not encoder_only:
            self.up = nn.ModuleList(map(Dense, widths[1:], widths[:-1]))
            self.merge = nn.ModuleList(
                block(width) if decoder == "flex" else MlpBlock(width) for width in widths[:-1]
            )
            self.voxel_head = Dense(widths[0], widths[0])
            self.point_head = Linear(in_channels + 3, widths[0], bias=False) if refine else None
        if num_classes:
            self.set_head(
                (ShapeHead if encoder_only else PointHead)(self.out_channels, num_classes)
            )

    def pyramid(self, points: Tensor, offsets: Tensor | None = None) -> Pyramid:
        # Its sizes depend on the data, and it holds nothing for a compiler to fuse.
        if torch.compiler.is_compiling():
            build = torch.compiler.disable(build_pyramid)
        else:
            build = build_pyramid
        return build(
            points,
            offsets,
            self.voxel_size,
            levels=len(self.enter),
            growth=self.growth,
            neighbors=self.neighbors,
            sampling=self.sampling,
            height_cells=self.height_cells,
            terrain_cells=self.terrain_cells,
            anchored=self.anchored,
            coarsening=self.coarsening,
            dtype=next(self.parameters()).dtype,
        )

    def inputs(self, features: Tensor, pyramid: Pyramid) -> tuple[Tensor, Tensor | None]:
        """What the first layer sees of each voxel, and the last of each point."""
        checks.shape("features", features, pyramid.within_voxel.shape[0], self.in_channels)
        terrain, heights = [] if pyramid.terrain is None else [pyramid.terrain], pyramid.heights
        members = pyramid.levels[0].parents.transpose()
        means = [ops.sum_pool(each, members, mean=True) for each in (features, *terrain)]
        constant = heights.new_ones(len(heights), 1)
        voxels = torch.cat([*means, heights.log1p(), heights.clamp(max=1), constant], dim=1)
        if self.point_head is None:
            return voxels, None
        return voxels, torch.cat([features, *terrain, 4 * pyramid.within_voxel], dim=1)

    def _encoded_levels(self, rows: Tensor, levels: list[Level]) -> list[Tensor]:
        encoded = []
        for depth, level in enumerate(levels):
            rows = self.enter[depth](rows)
            if depth:
                rows = ops.max_pool(rows, level.parents.transpose())
            rows = self.shape[depth](rows, level.geometry)
            for block in self.blocks[depth]:  # type: ignore[attr-defined]
                rows = block(rows, level)
            encoded.append(rows)
        return encoded

    def encode(
        self, points: Tensor, features: Tensor, offsets: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        pyramid = self.pyramid(points, offsets)
        rows, _ = self.inputs(features, pyramid)
        return self._encoded_levels(rows, pyramid.levels)[-1], pyramid.coarsest_offsets

    def features(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Each point's vector (N, widths[0])."""
        if len(points) == 0:
            return features.new_zeros(0, self.out_channels)
        pyramid = self.pyramid(points, offsets)
        (rows, own), levels = self.inputs(features, pyramid), pyramid.levels
        skips = self._encoded_levels(rows, levels)
        rows = skips.pop()
        for depth in reversed(range(len(skips))):
            rows = ops.sum_pool(self.up[depth](rows), levels[depth + 1].parents).add_(skips.pop())
            rows = self.merge[depth](rows, levels[depth])
        rows = ops.sum_pool(self.voxel_head(rows), levels[0].parents)
        return (rows if self.point_head is None else rows.add_(self.point_head(own))).relu_()

    def with_more_inputs(self, weights: dict[str, Tensor], known: int) -> dict[str, Tensor]:
        """The further channels get weights of 0, so they start without effect."""
        padded = dict(weights)
        for key in {"enter.0.linear.weight", "point_head.weight"} & set(weights):
            old = weights[key]
            zeros = old.new_zeros(len(old), self.in_channels - known)
            padded[key] = torch.cat([old[:, :known], zeros, old[:, known:]], dim=1)
        return padded

    def folded(self) -> nn.Module:
        """The same function of the present weights, faster, for inference in full precision."""
        # A subclass may compute something else, which the folded network would leave out.
        if type(self) is not FlexConvNet:
            return self
        if self.encoder_only:
            return FoldedEncoder(self) if type(self.head) is ShapeHead else self
        return FoldedNet(self) if type(self.head) is PointHead else self
