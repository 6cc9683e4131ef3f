"""Networks, as plain `nn.Module`s that need torch alone."""

from ..store.building import Rebuildable
from . import protocols
from .flexconv import FlexConvNet
from .hdrnet import HDRNet

__all__ = ["FlexConvNet", "HDRNet", "Rebuildable", "protocols"]
