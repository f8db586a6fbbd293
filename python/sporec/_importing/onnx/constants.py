"""Values that are known while a model is traced. Shape arithmetic stays among them."""

from typing import Any

import numpy as np

from sporec import _backends, _lazy
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec_dialects import Literal
from sporec_dialects import ops as core
from sporec_dialects.tensors import Array, DType


def constant(value: Any, dtype: DType | None = None) -> Tensor:
    """A small one is part of the graph, where the passes can see it."""
    array = np.asarray(value, dtype)
    is_small = 0 < array.size <= _backends.SMALL
    return apply(core.Constant(Literal.of(array))) if is_small else Tensor(array)


def literal_of(x: Any) -> Array | None:
    """Its elements, if it is a small constant."""
    step = x._read().step if isinstance(x, Tensor) else None
    is_small = step is not None and x.size <= _backends.SMALL
    return step.op.value.array() if is_small and step and type(step.op) is core.Constant else None


def value_of(x: Tensor) -> Array:
    """If it depends on the inputs, the model cannot be one graph, and runs eagerly."""
    literal = literal_of(x)
    return np.array(_lazy.value_of(x)) if literal is None else literal


def folded(y: Any) -> Any:
    """The result of an operator on small constants, as one too."""
    is_due = isinstance(y, Tensor) and y.size <= _backends.SMALL and literal_of(y) is None
    return constant(value_of(y)) if is_due and not y._read().scope else y
