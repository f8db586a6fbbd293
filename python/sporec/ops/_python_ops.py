"""Ops that are computed by a user's Python function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec import _callbacks, _trees
from sporec._bprop import Bprop, without_gradient
from sporec._sites import Site
from sporec._state import state
from sporec._terms import Term
from sporec.common.dtype import Type
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import TensorType


class PythonOp:
    """One call. `function` takes the arguments with their values, and gives tensors or arrays."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], site: Site) -> None:
        self._function, self._args, self._site = function, args, site

    def run(self, out_shape: Any, out_dtype: Any, bprop: Callable[..., Any] | None) -> Any:
        """The shape and dtype are functions of the arguments', or constants; tuples for several."""
        shapes = out_shape(*map(_shape, self._args)) if callable(out_shape) else out_shape
        dtypes = out_dtype(*map(_dtype, self._args)) if callable(out_dtype) else out_dtype
        is_single = dtypes is not None and not isinstance(dtypes, tuple | list)
        types = self._types([shapes], [dtypes]) if is_single else self._types(shapes, dtypes)
        rule = Bprop(bprop, self._args, self._site) if bprop and state.scope else None
        tensors, structure = _trees.flatten(tuple(self._args), is_tensor)
        inputs = [x._read() for x in tensors]
        compute = _checked(self._function, structure, types, self._site)
        terms: list[Term] = []
        if not state.is_tracing:
            terms = [y._read() for y in compute(*tensors)]
        elif types:
            terms = _callbacks.call(compute, _callbacks.stopped(inputs), types, self._site)
        else:
            _callbacks.call_for_effect(compute, inputs, self._site)
        if state.scope and terms and inputs and not rule:
            terms = without_gradient(inputs, terms, self._site)
        outputs = tuple(map(Tensor._of, terms))
        result = outputs[0] if is_single else outputs or None
        return rule.attached(result) if rule else result

    def _types(self, shapes: Any, dtypes: Any) -> list[TensorType]:
        shapes, dtypes = shapes or (), dtypes or ()
        if not (
            isinstance(shapes, tuple | list)
            and len(shapes) == len(dtypes)
            and all(isinstance(dtype, Type) for dtype in dtypes)
            and all(map(_is_shape, shapes))
        ):
            raise TypeError(
                f"{self._site} needs a shape and a dtype for each output, "
                f"got the shapes {shapes} and the dtypes {dtypes}"
            )
        pairs = zip(shapes, dtypes, strict=True)
        return [TensorType(tuple(map(int, shape)), dtype._numpy) for shape, dtype in pairs]


def _is_shape(shape: object) -> bool:
    return isinstance(shape, tuple | list) and all(
        isinstance(size, int | np.integer) and size >= 0 for size in shape
    )


def _shape(argument: Any) -> Any:
    return _trees.mapped(lambda x: list(getattr(x, "shape", ())), argument, _is_leaf)


def _dtype(argument: Any) -> Any:
    def dtype(x: Any) -> Type | None:
        return Tensor(x).dtype if isinstance(x, Tensor | int | float) else None

    return _trees.mapped(dtype, argument, _is_leaf)


def _is_leaf(value: object) -> bool:
    return not _trees.parts(value)


def _checked(
    function: Callable[..., Any], structure: _trees.Structure, types: list[TensorType], site: Site
) -> _callbacks.Function:
    def compute(*tensors: Tensor) -> list[Tensor]:
        returned = function(*_trees.unflatten(structure, iter(tensors)))
        values = returned if isinstance(returned, tuple | list) else [returned]
        values = [] if returned is None else values
        if len(values) != len(types):
            raise ValueError(f"{site} must give {len(types)} output(s), got {len(values)}")
        return [_output(value, type_, site) for value, type_ in zip(values, types, strict=True)]

    return compute


def _output(value: Any, type_: TensorType, site: Site) -> Tensor:
    array = np.asarray(value)
    # numpy widens freely, so any dtype of the declared kind will do.
    if array.shape != type_.shape or not np.can_cast(array.dtype, type_.dtype, "same_kind"):
        kind = TypeError if array.shape == type_.shape else ValueError
        raise kind(f"{site} must give the declared {type_}, got {array.dtype}{list(array.shape)}")
    return Tensor(array.astype(type_.dtype))
