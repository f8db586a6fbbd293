"""The tensor and its conversions. `sporec.ops` adds the operators and math methods."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec import _lazy
from sporec._terms import Term, record
from sporec.common.dtype import Type, _from_numpy, _to_numpy
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import F32, F64, Array, DType

__all__ = ["Tensor", "tensor"]


class Tensor:
    """An array of one dtype, made from data (which is copied), or from `shape` and `init`.

    Python floats become float32, and Python ints int64.
    """

    __array_priority__ = 100  # numpy leaves `array + tensor` to the tensor

    _term: Term

    def __init__(
        self,
        input_data: Any = None,
        dtype: Type | None = None,
        shape: Sequence[int] | None = None,
        init: Any = None,
    ) -> None:
        if input_data is None:
            input_data = _initialized(init, shape, dtype)
        elif init is not None or shape is not None:
            raise ValueError("a Tensor takes either input_data, or shape and init")
        wanted = None if dtype is None else _to_numpy(dtype)
        if not isinstance(input_data, Tensor):
            self._term = Term.of(_array(input_data, wanted))
            return
        term = input_data._read()
        if wanted is None or wanted == term.type.dtype:
            term.is_shared = True
        else:
            (term,) = record(ops.Cast(wanted), [term])
        self._hold(term)

    @staticmethod
    def _of(term: Term) -> Tensor:
        result = object.__new__(Tensor)
        result._hold(term)
        return result

    def _hold(self, term: Term) -> None:
        self._term = term
        if term.step:
            _lazy.defer(self)

    def _read(self) -> Term:
        """What an op that uses the tensor now receives."""
        return self._term

    @property
    def _type(self) -> TensorType:
        return self._term.type

    @property
    def shape(self) -> tuple[int, ...]:
        return self._term.type.shape

    @property
    def dtype(self) -> Type:
        return _from_numpy(self._term.type.dtype)

    @property
    def ndim(self) -> int:
        return self._type.rank

    @property
    def size(self) -> int:
        return self._type.size

    @property
    def itemsize(self) -> int:
        return self._type.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._type.nbytes

    @staticmethod
    def from_numpy(array: Array) -> Tensor:
        """A tensor with a copy of the array."""
        return Tensor(array)

    def asnumpy(self) -> Array:
        """A copy of the elements."""
        return _lazy.value_of(self).copy()

    def numpy(self) -> Array:
        return self.asnumpy()

    def tolist(self) -> Any:
        return _lazy.value_of(self).tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise ValueError(f"only a tensor of one element is a number, got {self._type}")
        return _lazy.value_of(self).item()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if copy is False:
            raise ValueError("a tensor cannot become a numpy array without a copy")
        return np.array(_lazy.value_of(self), dtype)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.size != 1 or self._type.dtype.kind not in "biu":
            raise TypeError(f"only a tensor of one integer is an index, got {self._type}")
        return operator.index(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of no dimensions has no len()")
        return self.shape[0]

    def __hash__(self) -> int:
        return id(self)

    def __str__(self) -> str:
        return repr(self) if self._read().trace else str(_lazy.value_of(self))

    def __repr__(self) -> str:
        value = "<traced>" if self._read().trace else str(_lazy.value_of(self))
        gap = "\n" if self.ndim > 1 else " "
        return f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value={gap}{value})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_term": self.asnumpy()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(saved, _term=Term.of(saved["_term"].copy()))


def tensor(
    input_data: Any = None,
    dtype: Type | None = None,
    shape: Sequence[int] | None = None,
    init: Any = None,
) -> Tensor:
    return Tensor(input_data, dtype, shape, init)


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor)


def _array(data: Any, dtype: DType | None) -> Array:
    array = np.asarray(data)
    found = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
    _from_numpy(found)  # refuses strings and objects, which a cast might accept
    if dtype is None:
        is_python_float = found == F64 and not isinstance(data, np.ndarray | np.generic)
        dtype = F32 if is_python_float else found
    return np.array(array, dtype, order="C")


def _initialized(init: Any, shape: Sequence[int] | None, dtype: Type | None) -> Tensor:
    from sporec.common.initializer import initializer  # which itself makes Tensors

    if init is None or shape is None or dtype is None:
        raise ValueError("a Tensor needs input_data, or all of shape, dtype and init")
    return initializer(init, tuple(shape), dtype)
