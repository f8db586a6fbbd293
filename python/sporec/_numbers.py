"""Python numbers that are known only at run time, such as a loop's counter."""

from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np

from sporec._tape import apply
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec_dialects import Literal, ops
from sporec_dialects.tensors import BOOL, F64, FLOATS, I64, DType

PYTHON_NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)


class Number(Tensor):
    """A scalar of bool, int64 or float64, which promotes as a Python number does."""

    _is_number = True

    def _read(self) -> Term:
        return self._term

    def _hold(self, term: Term) -> None:
        self._term = term  # the eager tape hashes what it holds, which would need the value

    def _item(self) -> Any:
        return Tensor._of(self._term)._item()

    def __getattr__(self, name: str) -> Any:
        """Those of int and float, such as `is_integer`, need the value."""
        if name.startswith("_"):
            raise AttributeError(name)
        getattr(sample(self), name)  # for Python's own error
        return getattr(self._item(), name)

    def __hash__(self) -> int:
        return hash(self._item())

    def __repr__(self) -> str:
        return str(self)


class MutableInt(int):
    """An int that a compiled function takes as an input, not as a constant."""


class MutableFloat(float):
    """A float that a compiled function takes as an input, not as a constant."""


def is_number(value: object) -> TypeGuard[Any]:
    return isinstance(value, (Number, *PYTHON_NUMBERS))


def sample(value: Any) -> Any:
    """A value of the class that it has when Python runs eagerly."""
    return value._type.dtype.type().item() if isinstance(value, Number) else value


def kind_of(dtype: DType) -> int:
    """Orders bools, integers and floats, as promotion does."""
    return 2 if dtype in FLOATS else int(dtype != BOOL)


def number_dtype(value: Any) -> DType:
    """Python's own precision for a number of that kind."""
    if isinstance(value, Tensor):
        dtype = value._type.dtype
        return F64 if dtype in FLOATS else BOOL if dtype == BOOL else I64
    if isinstance(value, bool | np.bool_):
        return BOOL
    return I64 if isinstance(value, int | np.integer) else F64


def scalar_term(value: Any, dtype: DType) -> Term:
    """A number, or a tensor of one element, with no dimensions and that dtype."""
    if not isinstance(value, Tensor):
        return apply(ops.Constant(Literal.splat(value, dtype)))._term
    value._check_single()
    if value.shape:
        value = apply(ops.Reshape(()), value)
    return (value if value._type.dtype == dtype else apply(ops.Cast(dtype), value))._read()


def number_of(tensor: Tensor, dtype: DType | None = None) -> Number:
    """What `item` would give. As for any Python number, no gradient passes through it."""
    scalar = Tensor._of(scalar_term(tensor, number_dtype(tensor) if dtype is None else dtype))
    if scalar._type.dtype != BOOL:
        scalar = apply(ops.StopGradient(), scalar)
    return Number._of(scalar._term)


def computed(function: Callable[..., Tensor], least: DType, *numbers: Any) -> Number:
    """An op on numbers, in the widest of their dtypes and `least`."""
    dtype = max(least, *map(number_dtype, numbers), key=kind_of)
    return Number._of(function(*(Tensor._of(scalar_term(x, dtype)) for x in numbers))._read())
