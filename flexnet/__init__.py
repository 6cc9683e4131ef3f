"""Deep learning on point clouds and photos. Import the part you need, such as `flexnet.ops`."""

__version__ = "0.1.0"
__all__ = ["__version__"]
