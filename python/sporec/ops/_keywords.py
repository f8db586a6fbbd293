"""The other keywords by which MindSpore takes an op's arguments."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

_SYNONYMS = [("axis", "dim"), ("keepdims", "keepdim", "keep_dims")]
_X, _X_AND_Y = {"x": "input"}, {"x": "input", "y": "other"}

# For one spelling of an op: each of its keywords, and the definition's name for that parameter.
_IN_FUNCTIONS = {
    **dict.fromkeys(("arcsin", "gather_d", "invert", "sqrt"), _X),
    **dict.fromkeys(("floor_div", "floor_mod", "truncate_mod"), _X_AND_Y),
    "deepcopy": {"input_x": "x"},
    "numel": {"input": "input_x"},
    "row_stack": {"tensors": "inputs"},
    "true_divide": {"dividend": "input", "divisor": "other"},
}
_IN_METHODS = {
    **{name: {"y": "other"} for name in ("logical_and", "logical_or", "sub", "sub_")},
    "approximate_equal": {"other": "y"},
    "expand_as": {"x": "other"},
    "float_power": {"other": "exponent"},
    "isclose": {"x2": "other"},
    "matmul": {"tensor2": "other"},
    "multiply": {"value": "other"},
    "remainder": {"divisor": "other"},
    "take": {"index": "indices"},
    "where": {"other": "y"},
}


def as_function(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return _renaming(function, _IN_FUNCTIONS.get(name, {}))


def as_method(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return _renaming(with_synonyms(function), _IN_METHODS.get(name, {}))


def with_synonyms(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, taking each of MindSpore's names for the axes and for keeping them."""
    parameters = inspect.signature(function).parameters.keys()
    own_name = {
        other: own
        for group in _SYNONYMS
        for own in parameters & group
        for other in group
        if other not in parameters
    }
    return _renaming(function, own_name)


def _renaming(function: Callable[..., Any], own_name: Mapping[str, str]) -> Callable[..., Any]:
    if not own_name:
        return function

    @functools.wraps(function)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        renamed = {own_name[key]: kwargs.pop(key) for key in kwargs.keys() & own_name}
        return function(*args, **kwargs, **renamed)

    return renaming
