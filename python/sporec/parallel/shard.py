"""Strategies for functions."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from sporec._capture import converted
from sporec._jit import compiled_if_partitioning
from sporec._parallel.marks import Layout
from sporec._state import state
from sporec.common.tensor import Tensor
from sporec.nn._sharding import Plan

__all__ = ["Layout", "reshard", "shard"]


def shard(
    fn: Callable[..., Any],
    in_strategy: Any,
    out_strategy: Any = None,
    parameter_plan: Mapping[Any, Any] | None = None,
    device: str = "CPU",
    level: int = 0,
) -> Callable[..., Any]:
    """The function or Cell with layouts for its inputs, outputs and parameters.

    The ops within follow them. `device` and `level` are unused in MindSpore too.
    """
    plan, name = Plan(in_strategy, out_strategy, parameter_plan), getattr(fn, "__name__", "shard")

    @functools.wraps(fn, updated=())
    def sharded(*args: Any, **kwargs: Any) -> Any:
        if state.partitioning:
            return plan.call(name, getattr(fn, "__self__", fn), converted(fn), args, kwargs)
        return converted(fn)(*args, **kwargs)

    return compiled_if_partitioning(sharded)


def reshard(tensor: Tensor, layout: Layout) -> Tensor:
    """The same tensor, which a partitioned graph holds in that layout from here on."""
    if not state.partitioning:
        return tensor
    result: Tensor = Plan([layout], None, None).call("reshard", None, Tensor, [tensor], {})
    return result
