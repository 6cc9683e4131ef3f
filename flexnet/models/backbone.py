"""A point network is a backbone, which gives a vector for each point, with a head on it."""

from typing import Any

from torch import Tensor, nn

from ..store.instantiate import Rebuildable, config_of
from ..store.migrations import rename_last_layers
from .heads import PointHead, ShapeHead


class Backbone(nn.Module, Rebuildable):
    """The base of `FlexConvNet` and `PointNet2`.

    Its methods take packed clouds: finite `points` (N, 3), `features` (N, in_channels), and
    `offsets` (B + 1), where cloud b has the rows from `offsets[b]` up to `offsets[b + 1]`.
    """

    out_channels: int  # the length of its vectors
    head: nn.Module | None
    encoder_only = False
    bytes_per_point = 2000  # at the peak of inference, from which blocks are sized

    def __init__(self) -> None:
        super().__init__()
        self.head = None
        self.register_load_state_dict_pre_hook(_migrate)

    def features(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Each point's vector (N, out_channels)."""
        raise NotImplementedError

    def forward(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        """The head's outputs. Without a head, the vectors.

        Pass survey coordinates as float64: they are centred before anything is rounded. The
        clouds of a batch share that centre, so move those of far-apart sites near each other.
        """
        if self.encoder_only:
            vectors, offsets = self.encode(points, features, offsets)
        else:
            vectors = self.features(points, features, offsets)
        if isinstance(self.head, ShapeHead):
            whole = points.new_tensor([0, len(points)]).long() if offsets is None else offsets
            return self.head(vectors, whole)
        return vectors if self.head is None else self.head(vectors)

    def encode(
        self, points: Tensor, features: Tensor, offsets: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The encoder alone: the coarsest level's vectors (M, C), and their offsets (B + 1)."""
        raise NotImplementedError

    def set_head(self, head: nn.Module) -> None:
        if self.encoder_only and isinstance(head, PointHead):
            raise ValueError("encoder_only leaves out the decoder, which a head for points needs.")
        self.head = head

    def with_more_inputs(self, weights: dict[str, Tensor], known: int) -> dict[str, Tensor]:
        """Fits `weights` that were trained on its first `known` input channels alone."""
        return weights


def _migrate(_: nn.Module, weights: dict[str, Tensor], prefix: str, *__: object) -> None:
    rename_last_layers(weights, prefix)


class CustomBackbone(Backbone):
    """Holds any module whose `forward(points, features, offsets)` gives (N, out_channels)."""

    def __init__(self, backbone: nn.Module, out_channels: int) -> None:
        super().__init__()
        self.backbone, self.out_channels = backbone, out_channels
        self.bytes_per_point = getattr(backbone, "bytes_per_point", self.bytes_per_point)

    def features(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        return self.backbone(points, features, offsets)

    def as_config(self) -> dict[str, Any]:
        return config_of(self.backbone)


def with_head(backbone: nn.Module, head: nn.Module, channels: int) -> Backbone:
    """One network of a `backbone`, whose vectors have that many `channels`, and a `head`."""
    network = backbone if isinstance(backbone, Backbone) else CustomBackbone(backbone, channels)
    network.set_head(head)
    return network
