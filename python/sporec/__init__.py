"""An MLIR compiler for neural networks, with MindSpore's Python API."""

from sporec import _paths, _tracebacks, common, context, nn, ops, patterns
from sporec._derivatives import jacfwd, jacrev, jvp, vjp
from sporec._executable import Executable, compile
from sporec._mutable import mutable
from sporec._print_file import parse_print
from sporec._recomputing import recompute
from sporec._serialization import load_param_into_net
from sporec.common import dtype
from sporec.common.api import (
    _no_grad,
    get_grad,
    grad,
    jit,
    jit_class,
    ms_class,
    ms_function,
    value_and_grad,
    vmap,
)
from sporec.common.dtype import (
    Type,
    bfloat16,
    bool_,
    double,
    dtype_to_nptype,
    float16,
    float32,
    float64,
    float_,
    half,
    int8,
    int16,
    int32,
    int64,
    int_,
    pytype_to_dtype,
    single,
    uint8,
    uint16,
    uint32,
    uint64,
)
from sporec.common.jit_config import JitConfig
from sporec.common.parameter import Parameter, ParameterTuple
from sporec.common.seed import get_seed, set_seed
from sporec.common.tensor import Tensor, tensor
from sporec.context import GRAPH_MODE, PYNATIVE_MODE, get_context, set_context, set_device
from sporec.ops.primitive import constexpr

bool = bool_  # not in `__all__`, where it would hide the builtin

__all__ = [
    "GRAPH_MODE",
    "PYNATIVE_MODE",
    "Executable",
    "JitConfig",
    "Parameter",
    "ParameterTuple",
    "Tensor",
    "Type",
    "_no_grad",
    "bfloat16",
    "bool_",
    "common",
    "compile",
    "constexpr",
    "context",
    "double",
    "dtype",
    "dtype_to_nptype",
    "float16",
    "float32",
    "float64",
    "float_",
    "get_context",
    "get_grad",
    "get_seed",
    "grad",
    "half",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "jacfwd",
    "jacrev",
    "jit",
    "jit_class",
    "jvp",
    "load_param_into_net",
    "ms_class",
    "ms_function",
    "mutable",
    "nn",
    "ops",
    "parse_print",
    "patterns",
    "pytype_to_dtype",
    "recompute",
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
    "vjp",
    "vmap",
]

__getattr__ = _paths.lacking(__name__)

_paths.install()
_tracebacks.install()
