"""Mixed precision: the casts around a Cell's call, and around the ops that it calls."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sporec import _trees
from sporec._capture import converted
from sporec._scopes import outlives_tracing
from sporec._state import state
from sporec._tape import apply
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import ops
from sporec_dialects.tensors import BF16, F16, F32, FLOATS, DType

FLAGS = {"fp16": F16, "bf16": BF16, "fp32": F32}

# These take their operands as they are.
_UNCAST = {"cast", "mixedprecisioncast", "astype", "to", "float", "half", "typeas"}
_UNCAST |= {"batchnorm", "instancenorm", "oneslike", "zeroslike"}


def op_key(name: str) -> str:
    """The same for an op's function, primitive and layer."""
    return name.lower().replace("_", "")


def cast_floats(tree: Any, dtype: DType | None) -> Any:
    """The tree with its float tensors cast. If none needs it, the tree itself."""

    def differs(x: object) -> bool:
        return _is_float(x, other_than=dtype)

    if dtype is None or not _trees.flatten(tree, differs)[0]:
        return tree
    return _trees.mapped(lambda x: apply(ops.Cast(dtype), x), tree, differs)


def _is_float(x: Any, other_than: DType | None) -> bool:
    if not is_tensor(x) or x._is_number:
        return False
    return x._type.dtype in FLOATS and x._type.dtype != other_than


class OpRule(NamedTuple):
    """The dtypes of the float operands and results of some ops."""

    keys: frozenset[str]
    operands: DType
    results: DType | None = None


@dataclass(frozen=True)
class Precision:
    """`dtype` is that of a call's float inputs, and of its ops' float operands."""

    dtype: DType | None = None
    results: DType | None = None
    rules: tuple[OpRule, ...] = ()

    def call(self, function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> Any:
        args = [cast_floats(value, self.dtype) for value in args]
        kwargs = {name: cast_floats(value, self.dtype) for name, value in kwargs.items()}
        return cast_floats(_under(self, function, args, kwargs), self.results)

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def in_precision(*args: Any, **kwargs: Any) -> Any:
            return self.call(converted(function), args, kwargs)

        return in_precision

    def call_op(
        self, name: str, assigns: bool, function: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        """Stands in for a public op's function."""
        key = op_key(name)
        is_outermost = state.site is not None and state.site.op == name
        for rule in self.rules if is_outermost else ():
            if key in rule.keys:
                operands = function, args, kwargs, rule.operands, is_tensor
                return cast_floats(_under(Precision(rule.operands), _cast, operands), rule.results)
        if assigns or key in _UNCAST:
            return _under(None, function, args, kwargs)
        if self.dtype is None:
            return function(*args, **kwargs)
        return _cast(function, args, kwargs, self.dtype, _is_given if is_outermost else _is_weight)


def _is_weight(x: Tensor) -> bool:
    return isinstance(x._root(), Parameter)


def _is_given(x: Tensor) -> bool:
    """As in MindSpore, a compiled function keeps the dtypes of what it has computed itself."""
    return not state.is_tracing or _is_weight(x) or outlives_tracing(x._root())


def _cast(
    function: Callable[..., Any],
    args: Any,
    kwargs: Any,
    dtype: DType,
    is_chosen: Callable[[Any], bool],
) -> Any:
    """Calls an op on cast operands, and passes on what it writes to them.

    An op that is a layer's method gets a copy of the layer, whose parameters are cast too.
    """
    members = {}
    if args and hasattr(args[0], "_params") and function.__name__ != "__init__":
        members = {
            k: v for k, v in vars(args[0]).items() if isinstance(v, Parameter | tuple | list)
        }
    operands, structure = _trees.flatten(
        (list(args), kwargs, members), lambda x: _is_float(x, other_than=dtype) and is_chosen(x)
    )
    if not operands:
        return function(*args, **kwargs)
    copies: list[Tensor] = cast_floats(operands, dtype)
    before = [copy._read() for copy in copies]
    args, kwargs, members = _trees.unflatten(structure, iter(copies))
    if members:
        layer, args[0] = args[0], object.__new__(type(args[0]))
        vars(args[0]).update(vars(layer), **members)
    result = function(*args, **kwargs)
    for operand, copy, term in zip(operands, copies, before, strict=True):
        if copy._read() is not term:
            operand._assign(cast_floats(copy, operand._type.dtype))
    return result


def _under(
    precision: Precision | None, function: Callable[..., Any], args: Any, kwargs: Any = None
) -> Any:
    outer, state.precision = state.precision, precision
    try:
        return function(*args, **kwargs or {})
    finally:
        state.precision = outer


def flagged(flags: Mapping[str, Any]) -> Precision | None:
    """What the flags `fp16`, `bf16` and `fp32` ask for."""
    return next((Precision(dtype) for name, dtype in FLAGS.items() if flags.get(name)), None)
