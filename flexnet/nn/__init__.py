"""Layers on flexnet's ops."""

from .bilateral import BilateralGrid
from .flex import DepthwiseFlexConv, FlexConv, FlexConvTranspose, FlexMaxPool

__all__ = ["BilateralGrid", "DepthwiseFlexConv", "FlexConv", "FlexConvTranspose", "FlexMaxPool"]
