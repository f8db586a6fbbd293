"""Differences, integrals and interpolation of samples, and polynomials."""

import math
from typing import Any

from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import as_tensor, cast, floats, promote, wide_floats
from sporec.numpy._exports import ArrayLike, export
from sporec.numpy._grids import arange
from sporec.numpy._products import convolve, vectors
from sporec.ops import functional as F
from sporec.ops._arguments import Axes, axis_of, integers, non_negative, refuse
from sporec_dialects import DTypeError, ShapeError


def _beside(samples: Tensor, data: Any) -> Tensor:
    """Python's numbers keep their digits beside 64 bits."""
    is_wide = samples.dtype.itemsize == 8 and not isinstance(data, Tensor)
    return promote(data, samples)[0] if is_wide else as_tensor(data)


@export()
def diff(
    a: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Any = None,
    append: Any = None,
) -> Tensor:
    """A number to prepend or append stands for a whole slice."""
    axis = axis_of(axis, a.ndim)
    if not non_negative(n, "n"):
        return a
    shape = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    ends = [None if x is None else _beside(a, x) for x in (prepend, append)]
    ends = [x if x is None or x.ndim else F.broadcast_to(x, shape) for x in ends]
    return F.diff(a, n, axis, *ends)


@export()
def ediff1d(ary: Tensor, to_end: Any = None, to_begin: Any = None) -> Tensor:
    parts = (to_begin, F.diff(F.ravel(ary)), to_end)
    return F.concat([F.ravel(as_tensor(x, ary.dtype)) for x in parts if x is not None])


def _slope(f: Tensor, axis: int, spacing: Tensor) -> Tensor:
    """The mean of the differences on both sides. At an end there is only one."""
    if f.shape[axis] < 2:
        raise ShapeError(f"needs at least 2 samples along axis {axis}, got {f._type}")
    refuse("gradient", varargs=spacing.ndim > 0)
    steps = F.diff(F.moveaxis(f, axis, 0), axis=0)
    slopes = F.concat([steps[:1], (steps[1:] + steps[:-1]) / 2, steps[-1:]])
    return F.moveaxis(slopes / spacing, 0, axis)


@export()
def gradient(f: ArrayLike, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    refuse("gradient", edge_order=edge_order != 1)
    axes = [axis_of(a, f.ndim) for a in (range(f.ndim) if axis is None else integers(axis, "axis"))]
    spacings = varargs if len(varargs) > 1 else (varargs or (1,)) * len(axes)
    if len(spacings) != len(axes):
        raise DTypeError(f"needs 1 or {len(axes)} spacings, got {len(varargs)}")
    f = wide_floats(f)
    slopes = [_slope(f, a, _beside(f, d)) for a, d in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else slopes


@export()
def trapz(y: ArrayLike, x: ArrayLike | None = None, dx: float = 1.0, axis: int = -1) -> Tensor:
    return F.trapz(y, x, dx=dx, dim=axis)


@export()
def unwrap(p: ArrayLike, discont: float = math.pi, axis: int = -1) -> Tensor:
    """Takes whole turns out of each jump of at least `discont`."""
    angles = F.moveaxis(floats(p), axis, 0)
    jumps = F.diff(angles, axis=0, prepend=angles[:1])
    turns = F.sign(jumps) * F.ceil(F.abs(jumps) / math.tau - 0.5)
    excess = F.cumsum(F.where(F.abs(jumps) < discont, 0, turns), 0)
    return F.moveaxis(angles - math.tau * excess, 0, axis)


@export()
def interp(
    x: Any, xp: Any, fp: Any, left: float | None = None, right: float | None = None
) -> Tensor:
    """Of samples at one place, the last counts."""
    x, xp, fp = promote(x, xp, fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(f"needs two vectors of one length, got {xp._type} and {fp._type}")
    x, xp, fp = map(wide_floats, (x, xp, fp))
    high = F.clamp(F.searchsorted(xp, x, right=True), 1, xp.size - 1)
    low = F.maximum(high - 1, 0)
    width = xp[high] - xp[low]
    share = (x - xp[low]) / F.where(width == 0, 1, width)
    inside = F.lerp(fp[low], fp[high], share + (width == 0))
    inside = F.where(x > xp[-1], fp[-1] if right is None else right, inside)
    return F.where(x < xp[0], fp[0] if left is None else left, inside)


# A polynomial is a vector of its coefficients, from the highest power down.


@export()
def polyadd(a1: Any, a2: Any) -> Tensor:
    a1, a2 = promote(a1, a2)
    return F.add(*(F.pad(p, (max(a1.size, a2.size) - p.size, 0)) for p in vectors(a1, a2)))


@export()
def polysub(a1: Any, a2: Any) -> Tensor:
    first, second = promote(a1, a2)
    return polyadd(first, -second)


@export()
def polymul(a1: Any, a2: Any) -> Tensor:
    first, second = promote(a1, a2)
    return convolve(first, second)


@export()
def polyval(p: Any, x: Any) -> Tensor:
    p, x = map(wide_floats, promote(p, x))
    (coefficients,) = vectors(p)
    total = F.zeros_like(x)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@export()
def polyder(p: ArrayLike, m: int = 1) -> Tensor:
    (p,) = vectors(p)
    for _ in range(non_negative(m, "m")):
        p = F.mul(*promote(p, arange(p.size)[::-1]))[:-1]
    return p


@export()
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Tensor:
    """`k` has the constant of each integration, or one for all."""
    p, constants = floats(*vectors(p)), F.ravel(Tensor(0) if k is None else k)
    if 1 != constants.size < m:
        raise ShapeError(f"needs 1 or {m} constants, got {constants.size}")
    for turn in range(non_negative(m, "m")):
        constant = cast(constants[turn % constants.size, None], p.dtype)
        p = F.concat([p / arange(p.size, 0, -1), constant])
    return p
