"""Export of models to files that run without this package."""

from gluonseg.inference.export.onnx_export import export_onnx
from gluonseg.inference.export.symbol_export import export_symbol

__all__ = ["export_onnx", "export_symbol"]
