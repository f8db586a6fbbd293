"""Ops that tell whether a computation overflowed."""

import functools
import operator
from typing import Any, NoReturn

from sporec import _trees
from sporec._tape import full, public
from sporec.common.tensor import Tensor, is_tensor
from sporec.ops import functional as F
from sporec.ops._operands import convert
from sporec.ops._spellings import primitive
from sporec_dialects.tensors import BOOL, F32, FLOATS


@public("all_finite")
def all_finite(inputs: Any) -> Tensor:
    """Whether a tensor, or all those in a tuple or list, hold no NaN and no infinity."""
    floats = [x for x in _trees.flatten(inputs, is_tensor)[0] if x._type.dtype in FLOATS]
    flags = [F.isfinite(x).all() for x in floats]
    return functools.reduce(operator.and_, flags, full(True, BOOL))


@primitive("FloatStatus")
def _float_status(x: Tensor) -> Tensor:
    return 1 - convert(all_finite(x), F32).reshape(1)


@primitive("NPUAllocFloatStatus")
def _allocate_status() -> Tensor:
    return full(0, F32, (8,))


@primitive("NPUGetFloatStatus", "NPUClearFloatStatus")
def _use_status(x: Tensor) -> NoReturn:
    raise NotImplementedError(
        "NPUGetFloatStatus and NPUClearFloatStatus need a device with an overflow flag; "
        "test the gradients with amp.all_finite or ops.FloatStatus"
    )
