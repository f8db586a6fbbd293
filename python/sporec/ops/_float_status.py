"""Ops that tell whether a computation overflowed."""

import functools
import operator
from typing import Any

from sporec import _trees
from sporec._state import Watch, state
from sporec._tape import full, public
from sporec.common.tensor import Tensor, is_tensor
from sporec.ops import functional as F
from sporec.ops._operands import convert, dtype_of, fitted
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


@primitive("NPUClearFloatStatus", assigns=True)
def _clear_status(x: Tensor) -> Tensor:
    """A CPU keeps no such flag, so the results from here on are checked instead."""
    x._assign(F.zeros_like(x))
    state.watch = Watch(state.scope)
    return F.zeros_like(x)


@primitive("NPUGetFloatStatus", assigns=True)
def _get_status(x: Tensor) -> Tensor:
    """Fills `x` with 1 if an op, a gradient or a graph gave a NaN or an infinity, else with 0."""
    watch, state.watch = state.watch, None
    if not watch or watch.scope is not state.scope:
        raise RuntimeError(f"{state.site} needs NPUClearFloatStatus before it, in one function")
    overflowed = ~all_finite([Tensor._of(term) for term in dict.fromkeys(watch.results)])
    x._assign(fitted(overflowed, dtype_of(x), x.shape))
    return F.zeros_like(x)
