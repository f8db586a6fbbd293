"""ONNX models. Each operator is a rule that calls our own ops, while the model is traced."""

try:
    import onnx.defs as _defs  # a folder of models named "onnx" would pass for the package
except ModuleNotFoundError:
    raise ModuleNotFoundError("reading ONNX needs `pip install 'sporec[onnx]'`") from None

from sporec._importing.onnx.graph import OnnxGraph as read

__all__ = ["read"]
