"""Ops that change a parameter, or only how a value is differentiated."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from sporec._detaching import detached
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import add, sub
from sporec.ops._operands import Operand, convert, dtype_of, fitted, promoted
from sporec.ops._shapes import reshape
from sporec.ops._spellings import export, op
from sporec_dialects import DTypeError, ShapeError

_T = TypeVar("_T")


@op("Assign", assigns=True)
def assign(variable: Tensor, value: Operand) -> Tensor:
    if not isinstance(variable, Tensor) or variable._is_number:
        raise DTypeError(f"needs a Parameter or Tensor to assign to, got {type(variable).__name__}")
    dtype = dtype_of(variable)
    if promoted(variable, value) != dtype:
        raise DTypeError(
            f"cannot store {promoted(value)} in a {type(variable).__name__} of {variable._type}"
        )
    if not isinstance(value, Tensor) or value._is_number:
        value = fitted(value, dtype, variable.shape)
    elif value.shape != variable.shape and not value.size == variable.size == 1:
        raise ShapeError(
            f"cannot store {value._type} in a {type(variable).__name__} of {variable._type}"
        )
    variable._assign(reshape(convert(value, dtype), variable.shape))
    return variable


@op("AssignAdd", assigns=True)
def assign_add(variable: Tensor, value: Operand) -> Tensor:
    return assign(variable, add(variable, value))


@op("AssignSub", assigns=True)
def assign_sub(variable: Tensor, value: Operand) -> Tensor:
    return assign(variable, sub(variable, value))


@export("Depend")
def depend(value: _T, expr: object) -> _T:
    """Effects happen in program order, so `expr` has already happened."""
    return value


@op("StopGradient")
def stop_gradient(value: Any) -> Any:
    return detached(value)


@export("Partial")
def partial(function: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Callable[..., _T]:
    return functools.partial(function, *args, **kwargs)
