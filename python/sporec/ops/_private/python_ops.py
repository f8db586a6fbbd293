"""`_scalar_ops` and `_sequence_ops`: Python's operators, which MindSpore's graphs need as ops."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from sporec._numbers import Number
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._primitive import primitive_class
from sporec.ops._private.namespace import Namespace
from sporec.ops._python_values import named

_names = Namespace(globals())


def _replaced(sequence: Any, items: Any, start: Any, stop: Any, step: Any = 1) -> Any:
    copy = list(sequence)
    copy[start:stop:step] = items
    return type(sequence)(copy)


def _zeros_like(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_zeros_like, value))
    if isinstance(value, Number):
        return Number._of(F.zeros_like(value)._read())
    return F.zeros_like(value) if isinstance(value, Tensor) else type(value)(0)


def _sum(sequence: Sequence[Any]) -> Any:
    return functools.reduce(operator.add, sequence)


_SCALAR = "Add Sub Mul Div FloorDiv Mod Pow Eq Lt Le Gt Ge Uadd Usub"
_ORDERS = {"lt": "lt", "le": "le", "greater_than": "gt", "greater_equal": "ge", "equal": "eq"}
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{f"Scalar{name}": getattr(F, f"scalar_{name.lower()}") for name in _SCALAR.split()},
    **{
        f"{k}_{name}": getattr(operator, _ORDERS[name])
        for k in ("tuple", "list")
        for name in _ORDERS
    },
    "ScalarBool": bool,
    "ScalarLog": math.log,
    "ScalarMax": max,
    "ScalarMin": min,
    "bool_not": lambda x: x == 0,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "sequence_len": len,
    "shape_mul": math.prod,
    "make_range": range,
    "ListAppend": lambda items, item: [*items, item],
    "ListInsert": lambda items, index, item: _replaced(items, [item], index, index),
    "InSequence": lambda item, sequence: item in sequence,
    "SequenceAdd": operator.add,
    "SequenceMul": operator.mul,
    "SequenceAddN": _sum,
    "SequenceMax": max,
    "SequenceMin": min,
    "SequenceCount": operator.countOf,
    "SequenceIndex": lambda sequence, *search: sequence.index(*search),
    "SequenceSlice": lambda sequence, start, stop, step: sequence[start:stop:step],
    "SequenceSliceSetItem": _replaced,
    "SequenceZerosLike": _zeros_like,
    "TupleToTensor": Tensor,
    "ListToTensor": Tensor,
    "TensorToTuple": lambda x: tuple(x.tolist()),
    "TensorToList": lambda x: x.tolist(),
    "TensorToScalar": lambda x: x.item(),
}

for _name, _function in _OPERATORS.items():
    _names.enter(_name, primitive_class(_name, named(_name, _function)))
_names.enter("SequenceStack", P.Stack)
_names.enter("SequenceUnstack", P.Unstack)
