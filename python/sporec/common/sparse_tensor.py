"""Sparse tensors, which hold dense tensors of indices and values.

They are dataclasses so that graphs and gradients take them apart, as they do a user's.
"""

from __future__ import annotations

import copy
import operator
from dataclasses import dataclass
from typing import Any, Self

import sporec  # its `ops` are imported after this module
from sporec import _lacking
from sporec.common.dtype import Type, int16, int32, int64
from sporec.common.row_tensor import RowTensor, RowTensorInner
from sporec.common.tensor import Tensor

__all__ = ["COOTensor", "CSRTensor", "RowTensor", "RowTensorInner", "SparseTensor"]
__getattr__ = _lacking.in_module(__name__)


def _ops() -> Any:
    return sporec.ops._sparse_matrices


def _checked(name: str, value: object, ndim: int) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"'{name}' must be a Tensor, got {type(value).__name__}")
    if value.ndim != ndim:
        raise ValueError(f"'{name}' must have {ndim} dimensions, got shape {value.shape}")
    if name != "values" and value.dtype not in (int16, int32, int64):
        raise TypeError(f"'{name}' must be int16, int32 or int64, got {value.dtype}")
    return value


def _checked_shape(shape: object) -> tuple[int, ...]:
    if not isinstance(shape, tuple) or not all(isinstance(size, int) for size in shape):
        raise TypeError(f"'shape' must be a tuple of ints, got {shape!r}")
    if len(shape) < 2 or min(shape) <= 0:
        raise ValueError(f"'shape' must have two or more positive sizes, got {shape}")
    return shape


@dataclass(init=False, repr=False, eq=False)
class _Sparse:
    indices: Tensor
    values: Tensor
    shape: tuple[int, ...]

    @property
    def dtype(self) -> Type:
        return self.values.dtype

    @property
    def size(self) -> int:
        """Of the stored values."""
        return self.values.size

    @property
    def itemsize(self) -> int:
        return self.values.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _with(self, values: Tensor) -> Self:
        result = copy.copy(self)
        result.values = values
        return result

    def astype(self, dtype: Any) -> Self:
        return self._with(self.values.astype(dtype))

    def abs(self) -> Self:
        return self._with(self.values.abs())

    def __neg__(self) -> Self:
        return self._with(-self.values)

    def _described(self, *names: str) -> str:
        if not isinstance(self.values, Tensor):  # a message about a trace puts types in their place
            return f"{type(self).__name__}({self.shape}, {self.values})"
        fields = [f"shape={list(self.shape)}", f"dtype={self.dtype}"]
        for name in names:
            part = getattr(self, name)
            value = ("\n" if part.ndim > 1 else "") + str(part)
            fields += [
                f"{name}=Tensor(shape={list(part.shape)}, dtype={part.dtype}, value={value})"
            ]
        return f"{type(self).__name__}({', '.join(fields)})"


class _Matrix(_Sparse):
    """What the two formats share. A dense operand of `*` or `/` broadcasts to the sparse one."""

    __array_ufunc__ = None  # or an array would take this for an element, and give objects

    def to_dense(self) -> Any:
        return _ops().to_dense(self)

    def __add__(self, other: Tensor | _Matrix) -> Any:
        return _ops().summed(self, other, operator.add)

    def __sub__(self, other: Tensor | _Matrix) -> Any:
        return _ops().summed(self, other, operator.sub)

    def __rsub__(self, other: Tensor) -> Any:
        return _ops().summed(self, other, lambda x, y: y - x)

    def __mul__(self, other: Tensor | float) -> Any:
        return _ops().scaled(self, other, operator.mul)

    def __truediv__(self, other: Tensor | float) -> Any:
        return _ops().scaled(self, other, operator.truediv)

    def __matmul__(self, other: Tensor | _Matrix) -> Any:
        return _ops().product(self, other)

    def __rmatmul__(self, other: Tensor) -> Any:
        return _ops().product(self, other, True, True).T

    __radd__, __rmul__ = __add__, __mul__


class COOTensor(_Matrix):
    """A matrix with `values[i]` at the (row, column) `indices[i]`. Repeated places add up."""

    def __init__(
        self,
        indices: Tensor | None = None,
        values: Tensor | None = None,
        shape: tuple[int, ...] | None = None,
        coo_tensor: COOTensor | None = None,
    ) -> None:
        if coo_tensor is not None:
            if not isinstance(coo_tensor, COOTensor) or any(
                part is not None for part in (indices, values, shape)
            ):
                raise TypeError("a COOTensor takes either another, or indices, values and shape")
            indices, values, shape = coo_tensor.to_tuple()
        self.indices, self.values = _checked("indices", indices, 2), _checked("values", values, 1)
        self.shape = _checked_shape(shape)
        if self.ndim != 2 or self.indices.shape != (self.size, 2):
            got = f"{self.indices.shape}, {self.values.shape} and {shape}"
            raise ValueError(f"needs indices of (n, 2), n values and a shape of 2 sizes, got {got}")

    def __repr__(self) -> str:
        return self._described("indices", "values")

    def to_tuple(self) -> tuple[Tensor, Tensor, tuple[int, ...]]:
        return self.indices, self.values, self.shape

    def to_csr(self) -> Any:
        return _ops().to_csr(self)

    def coalesce(self) -> Any:
        """Sorts the places, and sums those that repeat."""
        return _ops().coalesced(self)

    def add(self, other: COOTensor, thresh: Tensor) -> Any:
        return sporec.ops.coo_add(self, other, thresh)


class SparseTensor(COOTensor):
    """The classic name, from when the shape was called `dense_shape`."""

    @property
    def dense_shape(self) -> tuple[int, ...]:
        return self.shape


@dataclass(init=False, repr=False, eq=False)
class CSRTensor(_Matrix):
    """Row r has `values[indptr[r] : indptr[r + 1]]`, in the columns that `indices` has there."""

    indptr: Tensor

    def __init__(
        self,
        indptr: Tensor | None = None,
        indices: Tensor | None = None,
        values: Tensor | None = None,
        shape: tuple[int, ...] | None = None,
        csr_tensor: CSRTensor | None = None,
    ) -> None:
        if csr_tensor is not None:
            if not isinstance(csr_tensor, CSRTensor) or any(
                part is not None for part in (indptr, indices, values, shape)
            ):
                raise TypeError("a CSRTensor takes either another, or its three parts and shape")
            indptr, indices, values, shape = csr_tensor.to_tuple()
        self.indptr, self.indices = _checked("indptr", indptr, 1), _checked("indices", indices, 1)
        self.shape = _checked_shape(shape)
        self.values = _checked("values", values, self.ndim - 1)
        if self.indptr.size != self.shape[0] + 1:
            raise ValueError(f"'indptr' needs {self.shape[0] + 1} items, got {self.indptr.size}")
        if self.values.shape != (wanted := (self.indices.size, *self.shape[2:])):
            raise ValueError(f"'values' must have shape {wanted}, got {self.values.shape}")

    def __repr__(self) -> str:
        return self._described("indptr", "indices", "values")

    def to_tuple(self) -> tuple[Tensor, Tensor, Tensor, tuple[int, ...]]:
        return self.indptr, self.indices, self.values, self.shape

    def to_coo(self) -> Any:
        return sporec.ops.csr_to_coo(self)

    def add(self, b: CSRTensor, alpha: Tensor, beta: Tensor) -> Any:
        return sporec.ops.csr_add(self, b, alpha, beta)

    def sum(self, axis: int) -> Any:
        return sporec.ops.csr_reduce_sum(self, axis)

    def mm(self, matrix: Tensor | CSRTensor) -> Any:
        return sporec.ops.csr_mm(self, matrix)

    def mv(self, dense_vector: Tensor) -> Any:
        return sporec.ops.csr_mv(self, dense_vector)
