"""ONNX models."""

try:
    import onnx as _onnx
except ModuleNotFoundError:
    raise ModuleNotFoundError("writing ONNX needs `pip install 'sporec[onnx]'`") from None

from sporec._exporting.onnx.model import write

__all__ = ["write"]
