"""The `ms` dialect: tensor ops, each with its rules."""

from sporec_dialects import ops
from sporec_dialects.dialect import new_context
from sporec_dialects.errors import DTypeError, IRError, OpError, ShapeError, source_of
from sporec_dialects.functions import read_function, write_function
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.op import Op
from sporec_dialects.tensors import Literal, TensorType

__all__ = [
    "DTypeError",
    "Function",
    "IRError",
    "Literal",
    "Node",
    "Op",
    "OpError",
    "ShapeError",
    "TensorType",
    "Value",
    "new_context",
    "ops",
    "read_function",
    "source_of",
    "write_function",
]
