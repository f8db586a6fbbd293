"""Functions on Python values, which MindSpore's graph mode needed as ops."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from sporec import _effects
from sporec._capture import converted
from sporec._flow.branches import choose
from sporec._flow.merging import OPERATOR
from sporec.common.dtype import int32
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Axes, axes_of
from sporec.ops._operands import real
from sporec.ops._spellings import export, primitive

_OPERATORS: dict[str, Callable[..., Any]] = {
    **{f"scalar_{name}": getattr(operator, name) for name in ("add", "sub", "mul", "mod", "pow")},
    **{f"scalar_{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"{kind}_getitem": operator.getitem for kind in ("tuple", "list", "dict")},
    "scalar_div": operator.truediv,
    "scalar_floordiv": operator.floordiv,
    "scalar_uadd": operator.pos,
    "scalar_usub": operator.neg,
    "scalar_log": math.log,
    "scalar_max": max,
    "scalar_min": min,
    "bool_not": operator.not_,
    "bool_and": operator.and_,
    "bool_or": operator.or_,
    **dict.fromkeys(("bool_eq", "string_eq", "tuple_equal", "list_equal"), operator.eq),
    "string_concat": operator.concat,
    "tuple_reversed": lambda items: items[::-1],
    "tuple_setitem": lambda items, at, value: tuple(_with_item(list(items), at, value)),
    "list_setitem": lambda items, at, value: _with_item(list(items), at, value),
    "dict_setitem": lambda items, key, value: {**items, key: value},
    "make_dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "in_dict": lambda key, items: key in items,
    "not_in_dict": lambda key, items: key not in items,
    "tuple_div": lambda x, y: tuple([a // b for a, b in zip(x, y, strict=True)]),
    "tuple_len": len,
    "list_len": len,
    "shape_mul": math.prod,
    "make_tuple": lambda *items: items,
    "make_list": lambda *items: list(items),
    "make_range": range,
    "make_slice": slice,
    "is_": operator.is_,
    "is_not": operator.is_not,
}


def _with_item(items: list[Any], at: int, value: Any) -> list[Any]:
    items[at] = value
    return items


def named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        return converted(function)(*args)

    call.__name__ = call.__qualname__ = name
    return call


for _name, _function in _OPERATORS.items():
    export()(named(_name, _function))


@export()
def reduced_shape(shape: Sequence[int], axis: Axes) -> tuple[int, ...]:
    """That of a reduction that keeps its axes."""
    axes = axes_of(axis, len(shape))
    return tuple(1 if at in axes else size for at, size in enumerate(shape))


@export()
def isconstant(value: Any) -> bool:
    """Whether the value is known while a graph is traced."""
    if isinstance(value, tuple | list):
        return all(map(isconstant, value))
    return not isinstance(value, Tensor) or value._read().scope is None


@export()
def is_sequence_value_unknown(shape: Sequence[Any]) -> bool:
    return not isconstant(shape)


@export()
def is_sequence_shape_unknown(shape: Sequence[Any]) -> bool:
    """Never: each length is compiled on its own."""
    return False


@primitive("Assert")
def _assert(condition: Tensor | bool, input_data: Sequence[Any], *, summarize: int = 3) -> Tensor:
    """Raises a RuntimeError that shows the first `summarize` elements of each tensor."""

    def fail() -> None:
        shown = [Tensor(data).ravel()[:summarize] for data in input_data]
        parts = [part for data in shown for part in (" ", data)]
        _effects.perform("raise", ["assert failed:", *parts], error="RuntimeError")

    choose(condition, lambda: None, fail, OPERATOR)
    return Tensor([0], int32)


@primitive("CheckNumerics")
def _check_numerics(x: Tensor) -> Tensor:
    def fail() -> None:
        _effects.perform(
            "raise", ["CheckNumerics found a NaN or an infinity"], error="RuntimeError"
        )

    choose(real(x).isfinite().all(), lambda: None, fail, OPERATOR)
    return x
