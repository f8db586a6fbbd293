"""Flags for MindSpore's compiler. Those of precision cast; the others are only kept."""

import functools
from typing import Any

from sporec._precision import cast_floats, flagged
from sporec.common.dtype import Type, _to_numpy
from sporec.ops._spellings import op


def add_flags(fn: Any = None, **flags: Any) -> Any:
    """Notes flags on a function, or gives a decorator that does."""
    if fn is None:
        return functools.partial(add_flags, **flags)
    holder = getattr(fn, "__func__", fn)
    holder._func_graph_flags = getattr(holder, "_func_graph_flags", {}) | flags
    precision = flagged(flags)
    return precision.around(fn) if precision else fn


@op()
def mixed_precision_cast(dst_type: Type, input_x: Any) -> Any:
    """Casts the float tensors in nested tuples, lists and dicts."""
    return cast_floats(input_x, _to_numpy(dst_type))
