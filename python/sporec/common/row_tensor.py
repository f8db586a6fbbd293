"""The gradient of a lookup: some rows of a table.

It is a dataclass, so graphs take it apart into its two tensors.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sporec  # its `ops` are imported after this module
from sporec import _trees
from sporec._advice import warn_once
from sporec._sites import current_site
from sporec.common.dtype import Type, bool_, int32, int64
from sporec.common.tensor import Tensor

__all__ = ["IndexedSlices", "RowTensor"]


@dataclass(init=False, repr=False, eq=False)
class RowTensor:
    """Zeros, with `values[i]` added to the row `indices[i]`. An index outside the rows is dropped.

    Scaling it or adding another keeps the rows. Any other op gets the dense tensor, with a warning.
    """

    indices: Tensor
    values: Tensor
    dense_shape: tuple[int, ...]

    __array_priority__ = 101  # numpy leaves `number * rows` to it

    def __init__(
        self,
        indices: Tensor | None = None,
        values: Tensor | None = None,
        shape: Sequence[int] | None = None,
        row_tensor: RowTensor | None = None,
        *,
        dense_shape: Sequence[int] | None = None,
    ) -> None:
        site = current_site("RowTensor")
        parts: Any = indices, values, shape if dense_shape is None else dense_shape
        if row_tensor is not None:
            if not isinstance(row_tensor, RowTensor) or any(x is not None for x in parts):
                raise TypeError(f"{site} takes either another, or indices, values and a shape")
            parts = row_tensor
        self.indices, self.values, sizes = parts
        if not isinstance(self.indices, Tensor) or self.indices.dtype not in (int32, int64):
            raise TypeError(f"{site} needs int32 or int64 for 'indices', got {_kind(self.indices)}")
        if not isinstance(self.values, Tensor) or self.values.dtype == bool_:
            raise TypeError(f"{site} needs numbers for 'values', got {_kind(self.values)}")
        if not isinstance(sizes, tuple | list) or not sizes or min(map(operator.index, sizes)) < 0:
            raise ValueError(f"{site} needs one or more sizes for 'dense_shape', got {sizes!r}")
        self.dense_shape = tuple(map(operator.index, sizes))
        if self.indices.ndim != 1:
            raise ValueError(f"{site} needs one axis for 'indices', got {self.indices._type}")
        if self.values.shape != (wanted := (self.indices.size, *self.dense_shape[1:])):
            raise ValueError(
                f"{site} needs the shape {list(wanted)} for 'values', got {self.values._type}"
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dense_shape

    @property
    def ndim(self) -> int:
        return len(self.dense_shape)

    @property
    def dtype(self) -> Type:
        return self.values.dtype

    def __repr__(self) -> str:
        return (
            f"RowTensor(indices={self.indices!r}, values={self.values!r}, dense_shape={self.shape})"
        )

    # MindSpore's graphs return one as this tuple.
    def __iter__(self) -> Iterator[Any]:
        return iter((self.indices, self.values, self.dense_shape))

    def __getitem__(self, position: int) -> Any:
        return tuple(self)[position]

    def to_dense(self) -> Tensor:
        dense: Tensor = sporec.ops._rows.as_table(self)
        return dense

    def asnumpy(self) -> Any:
        """The dense tensor's elements."""
        return self.to_dense().asnumpy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.to_dense().__array__(dtype, copy)

    def _with(self, values: Tensor) -> RowTensor:
        return RowTensor(self.indices, values, self.dense_shape)

    def astype(self, dtype: Any) -> RowTensor:
        return self._with(self.values.astype(dtype))

    def __neg__(self) -> RowTensor:
        return self._with(-self.values)

    def _scaled(self, scale: Callable[[Any, Any], Tensor], other: Any) -> Any:
        if getattr(other, "size", 1) != 1 or isinstance(other, RowTensor | tuple | list):
            return scale(*made_dense((self, other)))
        return self._with(
            scale(self.values, other.reshape(()) if getattr(other, "ndim", 0) else other)
        )

    def __mul__(self, other: Any) -> Any:
        return self._scaled(operator.mul, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        return self._scaled(operator.truediv, other)

    def __add__(self, other: Any) -> Any:
        if type(other) is int and not other:  # as `sum` starts
            return self
        if not isinstance(other, RowTensor):
            return self.to_dense() + other
        if other.shape != self.shape:
            raise ValueError(
                f"{current_site('Add')} cannot add rows of {self.shape} and {other.shape}"
            )
        indices, values = map(sporec.ops._rows.joined, tuple(self)[:2], tuple(other)[:2])
        return RowTensor(indices, values, self.dense_shape)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __pow__(self, other: Any) -> Any:
        return made_dense(self) ** other

    def __abs__(self) -> Any:
        return abs(made_dense(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in dir(Tensor):
            raise AttributeError(f"a RowTensor has no attribute {name!r}")
        return getattr(made_dense(self), name)


IndexedSlices = RowTensorInner = RowTensor
Gradient = Tensor | RowTensor


def _kind(value: object) -> str:
    return str(value._type) if isinstance(value, Tensor) else type(value).__name__


def is_rows(value: object) -> bool:
    return isinstance(value, RowTensor)


def is_gradient(value: object) -> bool:
    return isinstance(value, Tensor | RowTensor)


def dense(gradient: Gradient) -> Tensor:
    return gradient.to_dense() if isinstance(gradient, RowTensor) else gradient


def made_dense(tree: Any) -> Any:
    """For code that knows no rows. What it gives is no longer lazy to an optimizer."""
    warn_once(
        "a RowTensor is made dense here, so an optimizer will update every row: work on its "
        "values, or call to_dense()"
    )
    return _trees.mapped(dense, tree, is_rows)


_KEEPING_ROWS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "AddN": lambda terms: functools.reduce(operator.add, terms),
    "Cast": RowTensor.astype,
    "DType": operator.attrgetter("dtype"),
    "Div": operator.truediv,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Rank": operator.attrgetter("ndim"),
    "RealDiv": operator.truediv,
    "Sub": operator.sub,
}


def call_on_rows(
    name: str, op: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """For an op that has refused a RowTensor."""
    is_divisor = name.endswith("Div") and is_rows(args[-1])
    if name in _KEEPING_ROWS and not kwargs and not is_divisor:
        return _KEEPING_ROWS[name](*args)
    args, kwargs = made_dense((list(args), dict(kwargs)))
    return op(*args, **kwargs)
