"""Products of vectors and tensors, and sums with a product."""

from collections.abc import Sequence

from sporec._tape import apply, public
from sporec.common.dtype import Type
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axis_of, integers
from sporec.ops._arithmetic import scaled
from sporec.ops._diagonals import diagonal
from sporec.ops._matmul import bmm, check_ranks, mm, mv
from sporec.ops._operands import (
    Operand,
    common_shape,
    convert,
    dtype_of,
    fitted,
    promoted,
    widened,
)
from sporec.ops._reductions import reduce, sum
from sporec.ops._regions import along
from sporec.ops._shapes import concat, expand_dims, reshape, transpose
from sporec.ops._spellings import method, op
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import FLOATS

_Axes = Sequence[int]


def contracted(a: Tensor, b: Tensor, a_axes: _Axes, b_axes: _Axes, batch: int = 0) -> Tensor:
    """Pairs the listed axes. The first `batch` pairs lead the result, and the others are summed."""
    left, right = ([axis_of(n, x.ndim) for n in axes] for x, axes in ((a, a_axes), (b, b_axes)))
    if [a.shape[n] for n in left] != [b.shape[n] for n in right]:
        raise ShapeError(f"cannot pair the axes {left} of {a._type} with {right} of {b._type}")
    a = transpose(a, [*left[:batch], *(n for n in range(a.ndim) if n not in left), *left[batch:]])
    b = transpose(b, [*right, *(n for n in range(b.ndim) if n not in right)])
    return apply(core.MatMul(batch, len(left) - batch), a, b)


@op()
def tensor_dot(x1: Tensor, x2: Tensor, axes: int | Sequence[Sizes]) -> Tensor:
    if isinstance(axes, int) and axes >= 0:
        return contracted(x1, x2, range(-axes, 0), range(axes))
    if isinstance(axes, int) or len(axes) != 2:
        raise ShapeError(f"needs a number of axes, or those of each tensor, got {axes}")
    return contracted(x1, x2, integers(axes[0], "axes"), integers(axes[1], "axes"))


@op(method=True)
def dot(input: Tensor, other: Tensor) -> Tensor:
    return contracted(input, other, [-1], [-min(other.ndim, 2)])


@op()
def batch_dot(x1: Tensor, x2: Tensor, axes: Sizes | None = None) -> Tensor:
    """The first axis is the batch. A result with no other axis gets one of size 1."""
    given = (-1, -2 if x2.ndim > 2 else -1) if axes is None else integers(axes, "axes")
    left, right = axis_of(given[0], x1.ndim), axis_of(given[-1], x2.ndim)
    if len(given) > 2 or 0 in (left, right):
        raise ShapeError(f"needs one axis of each tensor other than the batch, got {axes}")
    product = contracted(x1, x2, [0, left], [0, right], batch=1)
    return expand_dims(product, 1) if product.ndim == 1 else product


@op(method=True)
def inner(input: Tensor, other: Tensor) -> Tensor:
    return contracted(input, other, [-1], [-1]) if input.ndim and other.ndim else input * other


@op("Ger", method=True, also=["ger"])
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    check_ranks(input, 1, vec2, 1)
    return expand_dims(input, 1) * vec2


@op()
def vecdot(x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
    total = sum(widened(x) * widened(y), axis)
    return convert(total, dtype) if (dtype := promoted(x, y)) in FLOATS else total


@op()
def kron(input: Tensor, other: Tensor) -> Tensor:
    rank = max(input.ndim, other.ndim)
    outside, inside = ((1,) * (rank - x.ndim) + x.shape for x in (input, other))
    a = reshape(input, [size for n in outside for size in (n, 1)])
    b = reshape(other, [size for n in inside for size in (1, n)])
    return reshape(a * b, [m * n for m, n in zip(outside, inside, strict=True)])


@op("Cross", method=True, attributes=["dim"])
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Without `dim`, along the first axis of size 3."""
    shape = common_shape(input.shape, other.shape)
    axis = (*shape, 3).index(3) if dim is None else axis_of(dim, len(shape))
    if shape[axis : axis + 1] != (3,):
        raise ShapeError(f"needs an axis of size 3, got {input._type} and {other._type}")
    a, b = (
        [along(fitted(x, dtype_of(x), shape), axis, range(n, n + 1)) for n in range(3)]
        for x in (input, other)
    )
    return concat([a[n - 2] * b[n - 1] - a[n - 1] * b[n - 2] for n in range(3)], axis)


@op("Trace")
def trace(input: Tensor) -> Tensor:
    if input.ndim != 2:
        raise ShapeError(f"needs a matrix, got {input._type}")
    return reduce("sum", diagonal(input), 0)


@method("trace")
@public("trace")
def _traces(
    self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Type | None = None
) -> Tensor:
    return sum(diagonal(self, offset, axis1, axis2), -1, dtype=dtype)


def _added(x: Tensor, product: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    """With a `beta` of 0, even a NaN in x has no effect."""
    x = fitted(x, dtype_of(x), product.shape)
    kept = 0 if isinstance(beta, int | float) and beta == 0 else scaled(x, beta)
    return convert(scaled(product, alpha) + kept, promoted(x, product))


@op(method=True)
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    return _added(input, mm(mat1, mat2), beta, alpha)


@op(method=True)
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    return _added(input, mv(mat, vec), beta, alpha)


@op(method=True)
def addr(x: Tensor, vec1: Tensor, vec2: Tensor, beta: Operand = 1, alpha: Operand = 1) -> Tensor:
    return _added(x, outer(vec1, vec2), beta, alpha)


@op(method=True)
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    return _added(input, bmm(batch1, batch2), beta, alpha)


@op(method=True)
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    check_ranks(batch1, 3, batch2, 3)
    return _added(input, contracted(batch1, batch2, [0, 2], [0, 1]), beta, alpha)
