"""ONNX models."""

try:
    import onnx.defs as _defs  # a folder of models named "onnx" would pass for the package
except ModuleNotFoundError:
    raise ModuleNotFoundError("writing ONNX needs `pip install 'sporec[onnx]'`") from None

from sporec._exporting.onnx.model import write

__all__ = ["write"]
