"""Evenly spaced values, and the window functions that are made from them."""

from collections.abc import Callable

import numpy as np

from sporec.common.dtype import Type, _to_numpy, float32, float64
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Count, integer, positive
from sporec.ops._creation import iota
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import where
from sporec.ops._operands import convert, floating, promoted
from sporec.ops._shapes import expand_dims
from sporec.ops._spellings import op
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import F64, FLOATS, Array


@op()
def arange(
    start: float = 0, end: float | None = None, step: float = 1, *, dtype: Type | None = None
) -> Tensor:
    """The bounds decide the shape, so tensors among them are read."""
    bounds = (0, start, step) if end is None else (start, end, step)
    first, last, step = (x._item() if isinstance(x, Tensor) else x for x in bounds)
    if not step or (last - first) * step < 0:
        raise ShapeError(f"needs a step that leads from {first} to {last}, got {step}")
    chosen = promoted(first, last, step) if dtype is None else _to_numpy(dtype)
    return Tensor(np.arange(first, last, step).astype(chosen))


@op("Range", also=["tensor_range", "RangeV2"], attributes=["maxlen"])
def range(start: float, end: float, step: float, maxlen: int = 1000000) -> Tensor:
    """`maxlen` is a hint for reserving memory, and sets no limit."""
    return arange(start, end, step)


def _spaced(start: float | Tensor, end: float | Tensor, steps: int) -> Tensor:
    """In float64, so that the result is rounded once. As in MindSpore, it has no gradient."""
    first, last = (expand_dims(convert(stop_gradient(bound), F64), -1) for bound in (start, end))
    turns = iota(0, (steps,), F64)
    spaced = first + turns * ((last - first) / max(steps - 1, 1))
    return where(turns == max(steps - 1, 1), last, spaced)


@op("LinSpace")
def linspace(start: float | Tensor, end: float | Tensor, steps: int) -> Tensor:
    return convert(_spaced(start, end, positive(steps, "steps")), floating(promoted(start, end)))


@op("LogSpace", attributes=["steps", "base", "dtype"])
def logspace(
    start: float, end: float, steps: Count = 10, base: Count = 10, *, dtype: Type = float32
) -> Tensor:
    return convert(base ** _spaced(start, end, steps), _to_numpy(dtype))


def _window(
    shape: Callable[[int], Array], length: int, periodic: bool, dtype: Type | None
) -> Tensor:
    """A periodic window is a symmetric one of one more point, without its last."""
    if (count := integer(length, "window_length")) < 0:
        raise ShapeError(f"needs a length of at least 0, got {count}")
    if _to_numpy(dtype or float32) not in FLOATS:
        raise DTypeError(f"gives floats, not {dtype}")
    return Tensor(
        shape(count + periodic)[:count] if count > 1 else np.ones(count), dtype or float32
    )


@op("BartlettWindow", attributes=["periodic", "dtype"])
def bartlett_window(
    window_length: int, periodic: bool = True, *, dtype: Type | None = None
) -> Tensor:
    return _window(np.bartlett, window_length, periodic, dtype)


@op("BlackmanWindow", attributes=["periodic", "dtype"])
def blackman_window(
    window_length: int, periodic: bool = True, *, dtype: Type | None = None
) -> Tensor:
    return _window(np.blackman, window_length, periodic, dtype)


@op()
def hann_window(window_length: int, periodic: bool = True, *, dtype: Type | None = None) -> Tensor:
    return _window(np.hanning, window_length, periodic, dtype or float64)


@op("HammingWindow", attributes=["periodic", "alpha", "beta", "dtype"])
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: Type | None = None,
) -> Tensor:
    return _window(lambda n: alpha + beta * (2 * np.hanning(n) - 1), window_length, periodic, dtype)


@op()
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: Type | None = None
) -> Tensor:
    return _window(lambda n: np.kaiser(n, beta), window_length, periodic, dtype or float64)
