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
from sporec.ops._spellings import export, primitive

_OPERATORS: dict[str, Callable[..., Any]] = {
    **{f"scalar_{name}": getattr(operator, name) for name in ("add", "sub", "mul", "mod", "pow")},
    **{f"scalar_{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"{kind}_getitem": operator.getitem for kind in ("tuple", "list", "dict")},
    "scalar_div": operator.truediv,
    "scalar_floordiv": operator.floordiv,
    "scalar_uadd": operator.pos,
    "scalar_usub": operator.neg,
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


def named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        return converted(function)(*args)

    call.__name__ = call.__qualname__ = name
    return call


for _name, _function in _OPERATORS.items():
    export()(named(_name, _function))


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


@export()
def cond(
    pred: Any,
    true_fn: Callable[..., Any],
    false_fn: Callable[..., Any],
    operands: Sequence[Any] = (),
) -> Any:
    on_true, on_false = converted(true_fn), converted(false_fn)
    return choose(pred, lambda: on_true(*operands), lambda: on_false(*operands), OPERATOR)


@primitive("Assert")
def _assert(condition: Tensor | bool, input_data: Sequence[Any], *, summarize: int = 3) -> Tensor:
    """Raises a RuntimeError that shows the first `summarize` elements of each tensor."""

    def fail() -> None:
        shown = [Tensor(data).ravel()[:summarize] for data in input_data]
        parts = [part for data in shown for part in (" ", data)]
        _effects.perform("raise", ["assert failed:", *parts], error="RuntimeError")

    choose(condition, lambda: None, fail, OPERATOR)
    return Tensor([0], int32)
