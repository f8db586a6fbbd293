"""ONNX models. Each operator is a rule that calls our own ops, while the model is traced."""

try:
    import onnx as _onnx
except ModuleNotFoundError:
    raise ModuleNotFoundError("reading ONNX needs `pip install 'sporec[onnx]'`") from None

from sporec._importing.onnx.graph import OnnxGraph as read

__all__ = ["read"]
