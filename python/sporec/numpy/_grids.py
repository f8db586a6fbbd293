"""Evenly spaced values, grids of them, and tables of coordinates."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from sporec.common.dtype import Type, float32, float64, int32
from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import as_tensor, cast, promote
from sporec.numpy._exports import NAMES, ArrayLike, DTypeLike, enter, export
from sporec.numpy._shapes import broadcast_arrays
from sporec.ops import functional as F
from sporec.ops._arguments import integers, non_negative
from sporec.ops._operands import tensor
from sporec_dialects import DTypeError, ShapeError


@export()
def arange(
    start: float,
    stop: float | None = None,
    step: float | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    step = 1 if step is None else step
    default = promote(0, start, stop or 0, step)[0].dtype
    return F.arange(start, stop, step, dtype=dtype or default)


def _spaced(start: Any, stop: Any, num: int, endpoint: bool) -> tuple[Tensor, Tensor]:
    """The values along the first axis and their step, in float64 so as to be rounded once."""
    first, last = broadcast_arrays(as_tensor(start, float64), as_tensor(stop, float64))
    steps = non_negative(num, "num") - endpoint
    turns = F.arange(num, dtype=float64).reshape(num, *[1] * first.ndim)
    values = first + turns * ((last - first) / max(steps, 1))
    return F.where(turns == max(steps, 1), last, values), (last - first) / (steps or np.nan)


def _placed(values: Tensor, dtype: Type | None, axis: int) -> Tensor:
    """Integers are cut from float32, which brings a value such as 9.999999999 to 10 first."""
    rounded = cast(values, float64 if dtype is float64 else float32)
    if dtype is not None and not dtype.is_floating_point:
        rounded = F.where(F.abs(values) < 2**24, rounded, values)  # it lacks the larger ones
    return cast(F.moveaxis(rounded, 0, axis), dtype)


@export()
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    values, step = _spaced(start, stop, num, endpoint)
    result = _placed(values, dtype, axis)
    return (result, cast(step, float32)) if retstep else result


@export()
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    return _placed(base ** _spaced(start, stop, num, endpoint)[0], dtype, axis)


@export()
def geomspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    first, last = as_tensor(start, float64), as_tensor(stop, float64)
    return _placed(first * F.exp(_spaced(0, F.log(last / first), num, endpoint)[0]), dtype, axis)


def _crossed(lines: Sequence[Tensor], axes: Sequence[int], sparse: bool) -> list[Tensor]:
    """Lays each line along its axis."""
    laid = [
        x.reshape([x.size if a == axis else 1 for a in range(len(axes))])
        for x, axis in zip(lines, axes, strict=True)
    ]
    return [Tensor(x) for x in laid] if sparse else broadcast_arrays(*laid)


@export()
def meshgrid(
    *xi: Tensor, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> list[Tensor]:
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    return _crossed([F.ravel(x) for x in xi], axes, sparse)


@export()
def ix_(*args: Tensor) -> tuple[Tensor, ...]:
    if any(tensor(x).ndim != 1 for x in args):
        raise ShapeError(f"needs vectors, got the shapes {[x.shape for x in args]}")
    return tuple(meshgrid(*args, sparse=True, indexing="ij"))


@export()
def indices(
    dimensions: Sequence[int], dtype: DTypeLike = int32, sparse: bool = False
) -> list[Tensor]:
    """As in MindSpore, the dense grids are not stacked."""
    lines = [arange(n, dtype=dtype) for n in integers(dimensions, "dimensions")]
    return meshgrid(*lines, sparse=sparse, indexing="ij")


def _line(key: slice) -> Tensor:
    """An imaginary step is a count of points, which include the stop."""
    if not isinstance(key, slice):
        raise DTypeError(f"needs slices, got {key!r}")
    if isinstance(key.step, complex):
        return linspace(key.start or 0, key.stop, int(abs(key.step)))
    return arange(key.start or 0, key.stop, key.step)


class _Grid:
    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, keys: slice | tuple[slice, ...]) -> Any:
        if not isinstance(keys, tuple):
            return _line(keys)
        grids = meshgrid(*map(_line, keys), sparse=self._sparse, indexing="ij")
        return grids if self._sparse else as_tensor(grids)


NAMES.update(mgrid=_Grid(sparse=False), ogrid=_Grid(sparse=True))


@export()
def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    return tuple(arange(n) for _ in range(ndim))


def _enter_triangle(coordinates: Callable[..., Any]) -> None:
    def of_sizes(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
        return tuple(map(as_tensor, coordinates(n, k, m)))

    def of_matrix(arr: ArrayLike, k: int = 0) -> tuple[Tensor, ...]:
        if arr.ndim != 2:
            raise ShapeError(f"needs a matrix, got {arr._type}")
        return of_sizes(arr.shape[0], k, arr.shape[1])

    enter(coordinates.__name__, of_sizes)
    enter(f"{coordinates.__name__}_from", of_matrix)


_enter_triangle(np.tril_indices)
_enter_triangle(np.triu_indices)
