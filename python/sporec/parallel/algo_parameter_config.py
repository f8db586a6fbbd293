"""The settings of MindSpore's own search."""

from typing import Any

__all__ = ["get_algo_parameters", "reset_algo_parameters", "set_algo_parameters"]

_DEFAULTS = {
    "fully_use_devices": False,
    "elementwise_op_strategy_follow": False,
    "enable_algo_approxi": False,
    "algo_approxi_epsilon": 0.1,
    "tensor_slice_align_enable": False,
    "tensor_slice_align_size": 16,
}
_algorithm = dict(_DEFAULTS)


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
