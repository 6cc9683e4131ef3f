"""Enhancing photos."""

from typing import TYPE_CHECKING

from ..._lazy import lazy_exports

if TYPE_CHECKING:
    from .enhancer import PhotoEnhancer
    from .module import Enhancement
    from .onnx_export import export_onnx

__getattr__ = lazy_exports(
    __name__,
    {"Enhancement": ".module", "PhotoEnhancer": ".enhancer", "export_onnx": ".onnx_export"},
)

__all__ = ["Enhancement", "PhotoEnhancer", "export_onnx"]
