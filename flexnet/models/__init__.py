"""Networks, as plain `nn.Module`s that need torch alone."""

from ..store.instantiate import Rebuildable
from . import protocols
from .backbone import Backbone, with_head
from .flexconv import FlexConvNet
from .hdrnet import HDRNet
from .heads import PointHead, ShapeHead
from .low_light import LowLightNet
from .map_net import MapNet
from .pointnet2 import PointNet2

__all__ = ["Backbone", "FlexConvNet", "PointHead", "PointNet2", "ShapeHead", "with_head"]
__all__ += ["HDRNet", "LowLightNet", "MapNet", "Rebuildable", "protocols"]
