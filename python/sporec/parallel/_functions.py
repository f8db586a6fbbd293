"""`shard`, and the settings of MindSpore's own search."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from sporec._capture import converted
from sporec._jit import compiled_if_partitioning
from sporec._state import state
from sporec.nn._sharding import Plan

__all__ = ["get_algo_parameters", "reset_algo_parameters", "set_algo_parameters", "shard"]

_DEFAULTS = {
    "fully_use_devices": False,
    "elementwise_op_strategy_follow": False,
    "enable_algo_approxi": False,
    "algo_approxi_epsilon": 0.1,
    "tensor_slice_align_enable": False,
    "tensor_slice_align_size": 16,
}
_algorithm = dict(_DEFAULTS)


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


def set_algo_parameters(**settings: Any) -> None:
    """Hints that prune MindSpore's search. Ours needs none, and no plan changes a result."""
    for key in settings:
        get_algo_parameters(key)
    _algorithm.update(settings)


def get_algo_parameters(attr_key: str) -> Any:
    if attr_key not in _algorithm:
        raise ValueError(f"the search has no setting {attr_key!r}: it has {', '.join(_algorithm)}")
    return _algorithm[attr_key]


def reset_algo_parameters() -> None:
    _algorithm.update(_DEFAULTS)
