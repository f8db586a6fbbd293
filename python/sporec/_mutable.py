"""Marks Python values as inputs of a compiled function, not constants of it."""

from typing import Any

from sporec._numbers import MutableFloat, MutableInt
from sporec._sites import current_site
from sporec.common.tensor import Tensor


class MutableTuple(tuple[Any, ...]):
    """`GradOperation` differentiates with respect to these, and not to plain sequences."""

    @classmethod
    def _make(cls, items: Any) -> "MutableTuple":  # so that the mark survives `_trees`
        return cls(items)


class MutableList(list[Any]):
    @classmethod
    def _make(cls, items: Any) -> "MutableList":
        return cls(items)


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """The same value, whose numbers can then change without a new graph.

    Each length of a sequence has its own graph, with or without `dynamic_len`.
    """
    site = current_site("mutable")
    if not isinstance(dynamic_len, bool):
        raise TypeError(f"{site} needs a bool as dynamic_len, got {dynamic_len!r}")
    if dynamic_len and not isinstance(input_data, tuple | list):
        raise TypeError(
            f"{site} with dynamic_len needs a tuple or list, got a {type(input_data).__name__}"
        )
    return _marked(input_data, ())


def _marked(value: Any, holders: tuple[int, ...]) -> Any:
    if isinstance(value, Tensor) and value.const_arg:
        return Tensor(value)
    if isinstance(value, Tensor | bool):  # a bool costs two graphs at most
        return value
    if isinstance(value, int | float):
        return MutableInt(value) if isinstance(value, int) else MutableFloat(value)
    if not isinstance(value, tuple | list | dict) or id(value) in holders:
        got = "one that holds itself" if id(value) in holders else f"a {type(value).__name__}"
        raise TypeError(
            f"{current_site('mutable')} needs numbers, tensors, and tuples, lists or dicts of "
            f"them, got {got}"
        )
    holders = (*holders, id(value))
    if isinstance(value, dict):
        return {key: _marked(item, holders) for key, item in value.items()}
    kind = MutableTuple if isinstance(value, tuple) else MutableList
    return kind(_marked(item, holders) for item in value)
