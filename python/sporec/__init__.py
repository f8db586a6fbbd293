"""An MLIR compiler for neural networks, with MindSpore's Python API."""

from sporec import common, context, nn, ops
from sporec._executable import Executable, compile
from sporec._serialization import load_param_into_net
from sporec.common import dtype
from sporec.common.api import grad, jit, value_and_grad, vmap
from sporec.common.dtype import (
    Type,
    bfloat16,
    bool_,
    double,
    dtype_to_nptype,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    pytype_to_dtype,
    single,
    uint8,
    uint16,
    uint32,
    uint64,
)
from sporec.common.parameter import Parameter, ParameterTuple
from sporec.common.seed import get_seed, set_seed
from sporec.common.tensor import Tensor, tensor
from sporec.context import GRAPH_MODE, PYNATIVE_MODE, get_context, set_context, set_device

__all__ = [
    "GRAPH_MODE",
    "PYNATIVE_MODE",
    "Executable",
    "Parameter",
    "ParameterTuple",
    "Tensor",
    "Type",
    "bfloat16",
    "bool_",
    "common",
    "compile",
    "context",
    "double",
    "dtype",
    "dtype_to_nptype",
    "float16",
    "float32",
    "float64",
    "get_context",
    "get_seed",
    "grad",
    "half",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "load_param_into_net",
    "nn",
    "ops",
    "pytype_to_dtype",
    "set_context",
    "set_device",
    "set_seed",
    "single",
    "tensor",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "vmap",
]
