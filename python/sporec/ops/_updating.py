"""Turns an optimizer's rule, which is a pure function, into an update of its first operands."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sporec.common.parameter import Parameter
from sporec.common.row_tensor import RowTensor
from sporec.common.tensor import Tensor
from sporec.ops._operands import convert, dtype_of
from sporec.ops._spellings import primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import F32, F64, DType

Scalar = Tensor | float
"""A rule's operand with one element. Each `Tensor` has the shape of the first."""

Values = tuple[Tensor | None, ...]
_Rule = TypeVar("_Rule", bound=Callable[..., Values])


def update(rule: Callable[..., Values], *operands: Any, **attributes: Any) -> Values:
    """Assigns the rule's results to the first operands, and returns those. It rounds only once."""
    if served := operands[0]._served:
        held = [x if isinstance(x, Parameter) else in_dtype_of(operands[0], x)[0] for x in operands]
        served.update(rule, held, attributes)
        return tuple(x for x in operands if isinstance(x, Parameter) and x._served)
    values = rule(*in_dtype_of(operands[0], *operands), **attributes)
    for variable, value in zip(operands, values, strict=False):
        if value is not None:
            variable._assign(convert(value, dtype_of(variable)))
    return operands[: len(values)]


def in_dtype_of(variable: Tensor, *operands: Any) -> list[Any]:
    """In the dtype in which that variable is updated."""
    return [_in_dtype(x, F64 if dtype_of(variable) == F64 else F32) for x in operands]


def _in_dtype(x: Scalar | RowTensor, dtype: DType) -> Scalar | RowTensor:
    if isinstance(x, RowTensor):
        return x._with(convert(x.values, dtype))
    # A rounded beta keeps 1 - beta equal to the bias correction, which is made from a tensor.
    return convert(x, dtype) if isinstance(x, Tensor) else float(np.asarray(x, dtype))


def updating(name: str, *, gives_all: bool = True) -> Callable[[_Rule], _Rule]:
    """Exports the rule's update as a primitive, which gives all that it assigned or the first.

    Updates never overlap, so a rule's `use_locking` cannot change a result.
    """

    def decorate(rule: _Rule) -> _Rule:
        signature = inspect.signature(rule)

        @functools.wraps(rule)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs)
            pairs = zip(signature.parameters.values(), given.args, strict=False)
            operands = [_checked(parameter, x, given.args[0]) for parameter, x in pairs]
            assigned = update(rule, *operands, **given.kwargs)
            return assigned if gives_all else assigned[0]

        primitive(name, assigns=True)(call)
        return rule

    return decorate


def _checked(parameter: inspect.Parameter, x: Any, variable: Tensor) -> Any:
    if parameter.annotation is Tensor:
        if dtype_of(x).kind == "b":
            raise DTypeError(f"needs numbers for '{parameter.name}', got {x._type}")
        if x.shape != variable.shape:
            shape = list(variable.shape)
            raise ShapeError(f"needs the shape {shape} for '{parameter.name}', got {x._type}")
        return x
    return scalar_operand(parameter.name, x)


def scalar_operand(name: str, x: Scalar) -> Scalar:
    if isinstance(x, Tensor) and x.size != 1:
        raise ShapeError(f"needs one element for '{name}', got {x._type}")
    return x.reshape(()) if isinstance(x, Tensor) else x
