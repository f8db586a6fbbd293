"""The operators of run-time numbers. Each gives what Python's own would, or asks for the value."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sporec import _effects
from sporec._flow.branches import choose, truth
from sporec._flow.merging import OPERATOR
from sporec._numbers import Number, computed, is_number, number_dtype, number_of
from sporec._scopes import NeedsValues
from sporec._sites import current_site
from sporec._state import state
from sporec.common.tensor import Tensor
from sporec.ops import _logic
from sporec.ops import functional as F
from sporec_dialects.tensors import BOOL, F64, I64, DType

_Method = Callable[..., Any]


def number_methods(
    arithmetic: Mapping[str, _Method], comparisons: Mapping[str, _Method]
) -> dict[str, _Method]:
    """By name, from the functions behind a Tensor's operators."""
    least = {"truediv": F64, "and": BOOL, "or": BOOL, "xor": BOOL}
    binary = {name: _computing(f, least.get(name, I64)) for name, f in arithmetic.items()}
    binary |= {name: _dividing(binary[name]) for name in ("truediv", "floordiv", "mod")}
    binary |= {
        "pow": _power,
        "divmod": lambda a, b: (a // b, a % b),
        "lshift": _on_values(operator.lshift),
        "rshift": _on_values(operator.rshift),
    }
    return {
        **{f"__{name}__": _operator(name, f) for name, f in binary.items()},
        **{f"__r{name}__": _operator(f"r{name}", _swapped(f)) for name, f in binary.items()},
        **{f"__{name}__": _operator(name, _computing(f, BOOL)) for name, f in comparisons.items()},
        "__neg__": _computing(F.neg, I64),
        "__pos__": _computing(lambda x: x, I64),
        "__abs__": _computing(F.abs, I64),
        "__invert__": _computing(_logic.invert, I64),
        "__floor__": _to_int(F.floor),
        "__ceil__": _to_int(F.ceil),
        "__trunc__": _to_int(F.trunc),
        "__round__": _on_values(round),
    }


def _operator(name: str, on_numbers: _Method) -> _Method:
    def method(self: Number, other: Any, *modulus: Any) -> Any:
        if is_number(other):
            return on_numbers(self, other, *modulus)
        on_tensors = getattr(Tensor, f"__{name}__", None)
        if on_tensors is None or isinstance(other, list | tuple):  # `[x] * n` repeats
            return NotImplemented
        return on_tensors(self, other)

    return method


def _dividing(function: _Method) -> _Method:
    def divide(a: Any, b: Any) -> Any:
        if not (isinstance(a, np.generic) or isinstance(b, np.generic)):  # numpy's do not raise
            _refuse_zero(b)
        return function(a, b)

    return divide


def _refuse_zero(divisor: Any) -> None:
    is_zero, message = truth(divisor == 0), "division by zero"
    if is_zero is False:
        return
    if is_zero is True:
        raise ZeroDivisionError(message)
    if state.notes.tries:
        raise NeedsValues("a division by zero may be caught")
    site = current_site("a division")

    def fail() -> None:
        where = f"{site.file}:{site.line}"
        _effects.perform("raise", [message], error="ZeroDivisionError", where=where)

    choose(is_zero, fail, lambda: None, OPERATOR)


def _swapped(function: _Method) -> _Method:
    return lambda a, b: function(b, a)


def _computing(function: _Method, least: DType) -> _Method:
    return lambda *numbers: computed(function, least, *numbers)


def _on_values(function: _Method) -> _Method:
    return lambda *numbers: function(*[x._item() if isinstance(x, Number) else x for x in numbers])


def _to_int(rounding: _Method) -> _Method:
    return lambda x: number_of(rounding(x) if number_dtype(x) == F64 else x, I64)


def _power(base: Any, exponent: Any, *modulus: Any) -> Any:
    """Between ints, the exponent's sign decides whether the result is an int or a float."""
    sign_decides = number_dtype(base) != F64 and number_dtype(exponent) == I64
    if modulus or (sign_decides and isinstance(exponent, Number)):
        return _on_values(pow)(base, exponent, *modulus)
    return computed(F.pow, F64 if sign_decides and exponent < 0 else I64, base, exponent)
