"""Flags for MindSpore's compiler. They are kept, and steer nothing here."""

import functools
from collections.abc import Mapping
from typing import Any

from sporec._sites import current_site

_PRECISIONS = ("fp16", "bf16", "fp32")


def check_flags(flags: Mapping[str, Any]) -> None:
    for name in _PRECISIONS:
        if flags.get(name):
            raise NotImplementedError(
                f"{current_site('add_flags')} does not support the flag {name!r}, "
                "which changes results; cast the tensors instead"
            )


def add_flags(fn: Any = None, **flags: Any) -> Any:
    """Notes flags on a function, or gives a decorator that does."""
    check_flags(flags)
    if fn is None:
        return functools.partial(add_flags, **flags)
    holder = getattr(fn, "__func__", fn)
    holder._func_graph_flags = getattr(holder, "_func_graph_flags", {}) | flags
    return fn
