"""Ops that change a parameter, or only how a value is differentiated."""

from typing import Any, TypeVar

from sporec import _trees
from sporec._tape import apply, public
from sporec.common.tensor import Tensor, is_tensor
from sporec.ops._arithmetic import add, sub
from sporec.ops._operands import Operand, convert, dtype_of, fitted, promoted
from sporec.ops._shapes import reshape
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core

_T = TypeVar("_T")


@public("Assign", assigns=True)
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


@public("AssignAdd", assigns=True)
def assign_add(variable: Tensor, value: Operand) -> Tensor:
    return assign(variable, add(variable, value))


@public("AssignSub", assigns=True)
def assign_sub(variable: Tensor, value: Operand) -> Tensor:
    return assign(variable, sub(variable, value))


def depend(value: _T, expr: object) -> _T:
    """Effects happen in program order, so `expr` has already happened."""
    return value


@public("StopGradient")
def stop_gradient(value: Any) -> Any:
    return _trees.mapped(_stopped, value, is_tensor)


def _stopped(x: Tensor) -> Tensor:
    return x if x._is_number else apply(core.StopGradient(), x)
