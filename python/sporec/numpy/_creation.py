"""Tensors from data, from shapes and from chance, and questions about them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sporec.common.dtype import Type, bool_, float32, int32
from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import as_dtype, as_tensor, common_dtype
from sporec.numpy._exports import NAMES, ArrayLike, DTypeLike, enter, export
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes, axis_of, integers
from sporec.ops._shapes import unpacked
from sporec_dialects import ShapeError


def asarray(a: Any, dtype: Any = None) -> Tensor:
    """A tensor that has the dtype is its own result, which `export` would copy."""
    return as_tensor(a, None if dtype is None else as_dtype(dtype))


def array(obj: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    x = asarray(obj, dtype)
    if x.ndim < ndmin:
        x = x.reshape((1,) * (ndmin - x.ndim) + x.shape)
    return Tensor(x) if copy else x


NAMES.update(asarray=asarray, array=array)


@export()
def copy(a: ArrayLike) -> Tensor:
    return a


@export()
def asfarray(a: Any, dtype: DTypeLike | None = float32) -> Tensor:
    return as_tensor(a, dtype if dtype is None or dtype.is_floating_point else float32)


@export()
def full(shape: Sizes, fill_value: Any, dtype: DTypeLike | None = None) -> Tensor:
    value = as_tensor(fill_value, dtype)
    return F.full(integers(shape, "shape"), value, dtype=value.dtype)


@export()
def full_like(
    a: ArrayLike, fill_value: Any, dtype: DTypeLike | None = None, shape: Sizes | None = None
) -> Tensor:
    return full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


def _enter_filled(name: str, value: int) -> None:
    def filled(shape: Sizes, dtype: DTypeLike = float32) -> Tensor:
        return full(shape, value, dtype)

    def like(a: ArrayLike, dtype: DTypeLike | None = None, shape: Sizes | None = None) -> Tensor:
        return full_like(a, value, dtype, shape)

    enter(name, filled)
    enter(f"{name}_like", like)


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _enter_filled(_name, _value)


@export()
def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float32) -> Tensor:
    return F.tril(full((N, N if M is None else M), 1, dtype), k)


@export()
def eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float32) -> Tensor:
    return F.triu(tri(N, M, k, dtype), k)


@export()
def identity(n: int, dtype: DTypeLike = float32) -> Tensor:
    return eye(n, dtype=dtype)


@export()
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    count = x.size if N is None else N
    if x.ndim != 1 or count < 0:
        raise ShapeError(f"needs a vector and 'N' of at least 0, got {x._type} and {N}")
    is_first = F.arange(count) == 0
    powers = F.cumprod(F.where(is_first, True, x[:, None]), 1, x.dtype)
    return powers if increasing else powers[:, ::-1]


def _enter_window(shape: Callable[[int], Any]) -> None:
    def window(M: int) -> Tensor:
        return as_tensor(shape(M))

    enter(shape.__name__, window)


for _shape in (np.bartlett, np.blackman, np.hamming, np.hanning):
    _enter_window(_shape)


def _drawn(draw: Callable[..., Tensor], shape: Any, dtype: Type, is_float: bool) -> Tensor:
    """As in MindSpore, no shape at all gives one element in a vector."""
    if dtype.is_floating_point != is_float or dtype is bool_:
        raise ShapeError(f"gives {'floats' if is_float else 'integers'}, not {dtype}")
    return draw(integers(shape, "shape") or (1,), dtype=dtype)


@export()
def rand(*shape: Any, dtype: DTypeLike = float32) -> Tensor:
    return _drawn(F.rand, unpacked(shape), dtype, is_float=True)


@export()
def randn(*shape: Any, dtype: DTypeLike = float32) -> Tensor:
    return _drawn(F.randn, unpacked(shape), dtype, is_float=True)


@export()
def randint(
    minval: int, maxval: int | None = None, shape: Sizes | None = None, dtype: DTypeLike = int32
) -> Tensor:
    draw = partial(F.randint, *((0, minval) if maxval is None else (minval, maxval)))
    return _drawn(draw, () if shape is None else shape, dtype, is_float=False)


@export()
def promote_types(type1: DTypeLike, type2: DTypeLike) -> Type:
    return common_dtype(type1, type2)


@export()
def result_type(*arrays_and_dtypes: Any) -> Type:
    spellings = Type | str | type | np.dtype
    return common_dtype(
        *(
            as_dtype(x) if isinstance(x, spellings) else as_tensor(x).dtype
            for x in arrays_and_dtypes
        )
    )


@export()
def size(a: ArrayLike, axis: int | None = None) -> int:
    return a.size if axis is None else a.shape[axis_of(axis, a.ndim)]


@export()
def isscalar(element: Any) -> bool:
    return element._is_number if isinstance(element, Tensor) else np.isscalar(element)


@export()
def array_str(a: Tensor) -> str:
    return str(a)
