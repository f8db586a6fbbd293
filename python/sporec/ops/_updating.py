"""Turns an optimizer's rule, which is a pure function, into an update of its first operands."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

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
    dtype = F64 if dtype_of(operands[0]) == F64 else F32
    values = rule(*(_in_dtype(x, dtype) for x in operands), **attributes)
    for variable, value in zip(operands, values, strict=False):
        if value is not None:
            variable._assign(convert(value, dtype_of(variable)))
    return operands[: len(values)]


def _in_dtype(x: Scalar, dtype: DType) -> Scalar:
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
    elif isinstance(x, Tensor):
        if x.size != 1:
            raise ShapeError(f"needs one element for '{parameter.name}', got {x._type}")
        return x.reshape(())
    return x
