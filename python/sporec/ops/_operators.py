"""Gives Tensor its operators, which it cannot import: they are built on it."""

import dis
import functools
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from sporec._numbers import Number, kind_of
from sporec._state import state
from sporec.common.dtype import float64
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._number_methods import number_methods
from sporec.ops._operands import convert, dtype_of, promoted

_Method = Callable[..., Any]
# MindSpore gives these a sequence in the tensor's dtype, and refuses one for the others.
_CONVERTING = F.add, F.sub, F.floor_divide


def _operand(value: Any) -> Any:
    return Tensor(value) if isinstance(value, np.ndarray | list | tuple) else value


def _operator(function: _Method, reflected: bool = False) -> _Method:
    def method(self: Tensor, other: Any) -> Any:
        is_listed = isinstance(other, list | tuple)
        # On their way to float64, Python's floats must not pass through float32.
        other = Tensor(other, float64) if is_listed and self.dtype is float64 else _operand(other)
        if (
            is_listed
            and function in _CONVERTING
            and kind_of(dtype_of(other)) <= kind_of(dtype_of(self))
        ):
            other = convert(other, dtype_of(self))
        if not isinstance(other, Tensor | int | float | np.number | np.bool_):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return method


def _assigning(function: _Method) -> _Method:
    """As in MindSpore, `self.name += x` assigns the Parameter and passes no gradient to `x`.

    On a local variable it passes one, and assigns only in a graph. Python tells a method nothing
    of its target, so the caller's next instruction does.
    """

    def method(self: Parameter, other: Any) -> Any:
        result, caller = function(self, other), sys._getframe(1)
        is_local = _stores_a_local(caller.f_code, caller.f_lasti)
        if is_local and not state.is_in_graph:
            return result
        # Only an operand of a higher kind is left for `assign` to refuse.
        if kind_of(promoted(_operand(other))) <= kind_of(dtype_of(self)):
            result = convert(result, dtype_of(self))
        F.assign(self, result)
        if state.scope and is_local:
            self._write(F.reshape(result, self.shape)._read())
        return self

    return method


@functools.lru_cache(1024)
def _stores_a_local(code: CodeType, after: int) -> bool:
    steps = dis.get_instructions(code)
    step = next(x for x in steps if x.offset > after and x.opname != "EXTENDED_ARG")
    is_stored = step.opname.startswith(("STORE_FAST", "STORE_DEREF"))
    return is_stored and step.argval not in code.co_freevars


_REFLECTED: dict[str, _Method] = {
    "add": F.add,
    "sub": F.sub,
    "mul": F.mul,
    "truediv": F.div,
    "floordiv": F.floor_divide,
    "mod": F.remainder,
    "pow": F.pow,
    "matmul": F.matmul,
    "and": F.bitwise_and,
    "or": F.bitwise_or,
    "xor": F.bitwise_xor,
}
_COMPARISONS = {"eq": F.eq, "ne": F.ne, "lt": F.lt, "le": F.le, "gt": F.gt, "ge": F.ge}
_OPERATORS: dict[str, _Method] = {
    **{f"__{name}__": _operator(f) for name, f in (_REFLECTED | _COMPARISONS).items()},
    **{f"__r{name}__": _operator(f, reflected=True) for name, f in _REFLECTED.items()},
    "__neg__": F.neg,
    "__abs__": F.abs,
    "__invert__": F.logical_not,
    "__round__": lambda self, digits=0: F.round(self, decimals=digits),
    "__contains__": lambda self, element: bool(F.any(self == element)),
}

for _name, _method in _OPERATORS.items():
    assert _name not in vars(Tensor), f"Tensor.{_name} is defined twice"
    setattr(Tensor, _name, _method)

# Otherwise `self.count += 1` would put a plain Tensor in the Parameter's place.
for _name, _method in _REFLECTED.items():
    setattr(Parameter, f"__i{_name}__", _assigning(_method))

for _name, _method in number_methods(_REFLECTED, _COMPARISONS).items():
    setattr(Number, _name, _method)
