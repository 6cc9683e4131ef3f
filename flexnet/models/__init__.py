"""Networks, as plain `nn.Module`s that need torch alone."""

from .._building import Rebuildable
from . import protocols
from .flexconv import FlexConvNet
from .hdrnet import HDRNet
from .low_light import LowLightNet
from .pointnet2 import PointNet2

__all__ = ["FlexConvNet", "HDRNet", "LowLightNet", "PointNet2", "Rebuildable", "protocols"]
