"""Sparse tensors, which hold dense tensors of indices and values.

They are dataclasses so that graphs and gradients take them apart, as they do a user's.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import sporec  # its `ops` are imported after this module
from sporec import _lacking
from sporec.common.dtype import Type, int16, int32, int64
from sporec.common.tensor import Tensor

__all__ = ["COOTensor", "CSRTensor", "SparseTensor"]
__getattr__ = _lacking.in_module(__name__)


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
        fields = [f"shape={list(self.shape)}", f"dtype={self.dtype}"]
        for name in names:
            part = getattr(self, name)
            value = ("\n" if part.ndim > 1 else "") + str(part)
            fields += [
                f"{name}=Tensor(shape={list(part.shape)}, dtype={part.dtype}, value={value})"
            ]
        return f"{type(self).__name__}({', '.join(fields)})"


class COOTensor(_Sparse):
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

    def to_dense(self) -> Tensor:
        return _added_up(self.indices, self.values, self.shape)

    def to_csr(self) -> CSRTensor:
        rows, columns = self.indices[:, 0], self.indices[:, 1]
        order = sporec.ops.argsort(rows.astype(int64) * self.shape[1] + columns.astype(int64))
        starts = sporec.ops.searchsorted(rows[order], _count(self.shape[0] + 1, rows.dtype))
        return CSRTensor(starts.astype(rows.dtype), columns[order], self.values[order], self.shape)

    def coalesce(self) -> COOTensor:
        """Sorts the places, and sums those that repeat. The indices decide a shape, so are read."""
        places, slots = np.unique(self.indices.asnumpy(), axis=0, return_inverse=True)
        sums = _added_up(Tensor(slots.reshape(-1, 1)), self.values, (len(places),))
        return COOTensor(Tensor(places), sums, self.shape)

    def _matching(self, dense: Tensor) -> Tensor:
        if not isinstance(dense, Tensor):
            raise TypeError(f"the other operand must be a Tensor, got {type(dense).__name__}")
        if dense.shape != self.shape:
            raise ValueError(f"the other operand must have shape {self.shape}, got {dense.shape}")
        return dense

    def __add__(self, other: Tensor) -> Tensor:
        return self.to_dense() + self._matching(other)

    def __sub__(self, other: Tensor) -> Tensor:
        return self.to_dense() - self._matching(other)

    def __mul__(self, other: Tensor) -> Self:
        return self._with(self.values * sporec.ops.gather_nd(self._matching(other), self.indices))

    def __truediv__(self, other: Tensor) -> Self:
        return self._with(self.values / sporec.ops.gather_nd(self._matching(other), self.indices))


class SparseTensor(COOTensor):
    """The classic name, from when the shape was called `dense_shape`."""

    @property
    def dense_shape(self) -> tuple[int, ...]:
        return self.shape


@dataclass(init=False, repr=False, eq=False)
class CSRTensor(_Sparse):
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

    def _places(self) -> Tensor:
        slots = _count(self.indices.size, self.indptr.dtype)
        rows = sporec.ops.searchsorted(self.indptr[1:], slots, right=True)
        places: Tensor = sporec.ops.stack([rows.astype(self.indices.dtype), self.indices], 1)
        return places

    def to_dense(self) -> Tensor:
        return _added_up(self._places(), self.values, self.shape)

    def to_coo(self) -> COOTensor:
        return COOTensor(self._places(), self.values, self.shape)

    def mm(self, matrix: Tensor) -> Tensor:
        product: Tensor = sporec.ops.SparseTensorDenseMatmul()(*self.to_coo().to_tuple(), matrix)
        return product

    def mv(self, dense_vector: Tensor) -> Tensor:
        if dense_vector.shape != (wanted := (self.shape[1], 1)):
            raise ValueError(f"'dense_vector' must have shape {wanted}, got {dense_vector.shape}")
        return self.mm(dense_vector)


def _count(stop: int, dtype: Type) -> Tensor:
    return Tensor(np.arange(stop), dtype)


def _added_up(places: Tensor, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    zeros = sporec.ops.zeros(shape, values.dtype)
    dense: Tensor = sporec.ops.tensor_scatter_add(zeros, places.astype(int64), values)
    return dense
