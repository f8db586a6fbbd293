"""Tensors, parameters, dtypes and function transforms."""

from sporec._mutable import mutable
from sporec.common import dtype, initializer
from sporec.common.api import _no_grad, grad, jit, jit_class, ms_class, ms_function, value_and_grad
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
from sporec.common.tensor import Tensor

__all__ = [
    "JitConfig",
    "Parameter",
    "ParameterTuple",
    "Tensor",
    "Type",
    "_no_grad",
    "bfloat16",
    "bool_",
    "double",
    "dtype",
    "dtype_to_nptype",
    "float16",
    "float32",
    "float64",
    "float_",
    "get_seed",
    "grad",
    "half",
    "initializer",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "jit",
    "jit_class",
    "ms_class",
    "ms_function",
    "mutable",
    "pytype_to_dtype",
    "set_seed",
    "single",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
]
