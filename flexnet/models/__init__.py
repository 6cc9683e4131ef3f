"""Networks, as plain `nn.Module`s that need torch alone."""

from .flexconv import FlexConvNet
from .hdrnet import HDRNet

__all__ = ["FlexConvNet", "HDRNet"]
