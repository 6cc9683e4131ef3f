"""Networks, as plain `nn.Module`s that need torch alone."""

from .flexconv import FlexConvNet

__all__ = ["FlexConvNet"]
