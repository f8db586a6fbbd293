"""QR and singular value decompositions, and the matrix exponential, as loops in float64.

They are unblocked, and a gradient records the matrix at each step, so they suit small matrices.
"""

from typing import Any, Literal

import numpy as np

from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import ceil, clamp, floor, maximum, pow, sqrt
from sporec.ops._creation import eps, iota
from sporec.ops._diagonals import diagonal, tril, triu
from sporec.ops._effects import stop_gradient
from sporec.ops._linear_algebra import check_square, identity_like, matrix_solve
from sporec.ops._logic import isfinite, where
from sporec.ops._operands import Operand, convert, dtype_of, fitted, floating
from sporec.ops._padding import pad
from sporec.ops._reductions import reduce, sum
from sporec.ops._regions import taken
from sporec.ops._scan import Tensors, scan
from sporec.ops._shapes import concat
from sporec.ops._sorting import order_of, picked
from sporec.ops._special import log2
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError
from sporec_dialects.tensors import F64, I64

_Pair = tuple[Tensor, Tensor]
_NOISE = 1e-28  # a sum of squares that is this share of another is only its rounding


def _matrices(x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise ShapeError(f"needs matrices, got {x._type}")
    return convert(x, F64)


def _rounded(like: Tensor, *results: Tensor) -> tuple[Tensor, ...]:
    return tuple(convert(y, floating(dtype_of(like))) for y in results)


def _eye(like: Tensor, rows: int, columns: int) -> Tensor:
    ones = iota(0, (rows, 1)) == iota(1, (1, columns))
    return fitted(ones, F64, (*like.shape[:-2], rows, columns))


def _symmetric(x: Tensor) -> Tensor:
    """From the lower triangle."""
    check_square(x)
    return tril(x) + tril(x, -1).mT


def _magnitude(x: Tensor) -> Tensor:
    """A power of two for each matrix, in units of which its squares stay in range."""
    if not x.size:
        return fitted(1, F64, ())
    largest = reduce("max", abs(stop_gradient(x)), (-2, -1), True)
    return pow(2.0, clamp(floor(log2(where(largest > 0, largest, 1))), -1022, 1023))


def _held(is_noise: Tensor, x: Tensor) -> Tensor:
    """Noise has a direction, but the derivative of that would swamp all others."""
    return where(is_noise, stop_gradient(x), x)


def _reflected(x: Tensor, normal: Tensor) -> Tensor:
    return x - normal * sum(normal * x, -2, True)


def _triangulated(x: Tensor) -> _Pair:
    """R, and the normals of the reflections that made it, stacked."""
    height, width = x.shape[-2:]
    rows, count = iota(0, (height, 1)), min(height, width)

    def clear_column(carried: Tensors, given: Tensors) -> tuple[Tensors, Tensors]:
        (table,), (k,) = carried, given
        whole = taken(table, x.ndim - 1, k)[..., None]
        column, squares = where(rows >= k, whole, 0), (whole / _magnitude(whole)) ** 2
        is_noise = sum(where(rows >= k, squares, 0), -2, True) < sum(squares, -2, True) * _NOISE
        column = _held(is_noise, column) / _magnitude(column)
        head, tail = taken(column, x.ndim - 2, k)[..., None], where(rows > k, column, 0)
        rest = sum(tail * tail, -2, True)
        is_empty = (rest == 0) & (head == 0)
        length = sqrt(where(is_empty, 1, head * head + rest)) * where(head < 0, -1, 1)
        normal = where(rows == k, head + length, tail) / sqrt(length * (head + length))
        normal = where(is_empty | (k == height - 1), 0, normal)
        return [_reflected(table, normal)], [normal]

    if not count:
        return x, fitted(0, F64, (0, *x.shape[:-1], 1))
    (x,), (normals,) = scan(clear_column, [x], [iota(0, (count,))], count)
    return triu(x), normals


def _signs(normals: Tensor, size: int) -> Tensor:
    """-1 for each row that a reflection only negated, which LAPACK would have left alone."""
    is_axis = (sum(normals != 0, (-2, -1)) == 1).movedim(0, -1)
    return 1 - 2 * pad(convert(is_axis, F64), (0, size - len(normals)))


def _householder(x: Tensor, is_full: bool) -> _Pair:
    """Q and R, with LAPACK's signs."""
    (r, normals), height = _triangulated(x), x.shape[-2]
    size = height if is_full else len(normals)
    q = _eye(x, height, size)
    if count := len(normals):
        (q,), _ = scan(
            lambda y, v: ([_reflected(*y, *v)], ()), [q], [normals], count, backward=True
        )
    signs = _signs(normals, size)
    return q * signs[..., None, :], triu(r[..., :size, :] * signs[..., None])


@op("Geqrf", method=True)
def geqrf(input: Tensor) -> tuple[Tensor, ...]:
    """R with the normals below its diagonal, each scaled to start with 1, and their factors."""
    r, stacked = _triangulated(_matrices(input))
    normals = stacked[..., 0].movedim(0, -1)
    heads = diagonal(normals, 0, -2, -1)
    below = tril(normals / where(heads == 0, 1, heads)[..., None, :], -1)
    count, signs = len(stacked), _signs(stacked, r.shape[-2])
    packed = r * signs[..., None] + pad(below, (0, r.shape[-1] - count))
    return _rounded(input, packed, where(signs[..., :count] < 0, 0, heads * heads))


@op(method=True)
def qr(input: Tensor, mode: Literal["reduced", "complete"] = "reduced") -> tuple[Tensor, ...]:
    return _rounded(input, *_householder(_matrices(input), mode == "complete"))


@primitive("Qr")
def _qr(x: Tensor, *, full_matrices: bool = False) -> tuple[Tensor, ...]:
    return qr(x, "complete" if full_matrices else "reduced")


def _right_vectors(x: Tensor) -> Tensor:
    """One-sided Jacobi: the rotation that makes the columns orthogonal, the longest first."""
    (height, width), half = x.shape[-2:], (x.shape[-1] + 1) // 2
    if not x.size:
        return _eye(x, width, width)
    x = x / _magnitude(x)
    noise = sum(x * x, (-2, -1), True) * _NOISE
    # Seats at a round-robin tournament. In a sweep each column meets each other, and returns.
    ring, seats = np.r_[1:half, 2 * half - 1 : half - 1 : -1], np.arange(2 * half)
    seats[ring] = np.roll(ring, 1)

    def rotate_pairs(carried: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
        left, right = carried[0][..., :half, :], carried[0][..., half:, :]
        p, q = left[..., :height], right[..., :height]
        pp, qq, cross = sum(p * p, -1, True), sum(q * q, -1, True), sum(p * q, -1, True) * 2
        is_noise = pp + qq < noise
        pp, qq, cross = (_held(is_noise, y) for y in (pp, qq, cross))
        square = (qq - pp) * (qq - pp) + cross * cross
        is_free = square <= (pp + qq) * (pp + qq) * _NOISE  # any angle would do
        tangent = cross / (qq - pp + sqrt(where(is_free, 1, square)) * where(qq < pp, -1, 1))
        tangent = where(is_free, 0, tangent)
        cosine = 1 / sqrt(1 + tangent * tangent)
        turned = [(left - right * tangent) * cosine, (right + left * tangent) * cosine]
        return [taken(concat(turned, -2), x.ndim - 2, Tensor(seats))], ()

    table = _eye(x, 2 * half, width) @ concat([x.mT, _eye(x, width, width)], -1)
    sweeps = 4 * width.bit_length() + 2  # singular values of many magnitudes need the most
    (table,), _ = scan(rotate_pairs, [table], [], sweeps * len(ring))
    columns, vectors = table[..., :width, :height], table[..., :width, height:].mT
    order = order_of(sum(columns * columns, -1)[..., None, :], x.ndim - 1, descending=True)
    return picked(vectors, x.ndim - 1, fitted(order, I64, vectors.shape))


def _tall_factors(x: Tensor, is_full: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """x = Q R V', where R is diagonal but for rounding. QR keeps Q orthogonal at any rank."""
    v = _right_vectors(x)
    return *_householder(x @ v, is_full), v


@op(method=True)
def svd(input: Tensor, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """s, U and V, or s alone."""
    x = _matrices(input)
    is_wide = x.shape[-1] > x.shape[-2]
    u, r, v = _tall_factors(x.mT if is_wide else x, full_matrices)
    signed = diagonal(r, 0, -2, -1)
    signs = where(signed < 0, -1, 1)
    v = v * signs[..., None, :]
    results = _rounded(input, signed * signs, *((v, u) if is_wide else (u, v)))
    return results if compute_uv else results[0]


@primitive("Svd")
def _svd(input: Tensor, *, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    found = svd(input, full_matrices, compute_uv)
    return found if compute_uv else (found, *[fitted(0, dtype_of(found), (1,))] * 2)


def _eigenpairs(x: Tensor, lower: bool) -> tuple[Tensor, ...]:
    """Of the symmetric matrix that has this triangle, the least value first."""
    whole = _symmetric(_matrices(x) if lower else _matrices(x).mT)
    scaled = whole / _magnitude(whole)
    # Shifted until no value is negative, its singular vectors are its eigenvectors.
    shift = stop_gradient(sqrt(sum(scaled * scaled, (-2, -1), True)))
    vectors = _right_vectors(scaled + identity_like(whole) * shift)[..., ::-1]
    return _rounded(x, sum(vectors * (whole @ vectors), -2), vectors)


@primitive("Eigh")
def _eigh(a: Tensor, *, compute_eigenvectors: bool = True, lower: bool = True) -> Any:
    found = _eigenpairs(a, lower)
    return found if compute_eigenvectors else found[0]


@op()
def pinv(
    x: Tensor, *, atol: Operand | None = None, rtol: Operand | None = None, hermitian: bool = False
) -> Tensor:
    """Singular values of at most `atol`, or `rtol` times the largest, count as zeros."""
    a = _matrices(x)
    a = _symmetric(a) if hermitian else a
    is_wide = a.shape[-1] > a.shape[-2]
    q, r, v = _tall_factors(a.mT if is_wide else a)
    least = convert(0 if atol is None else atol, F64)
    if rtol is None:
        rtol = where(least > 0, 0, eps(fitted(0, floating(dtype_of(x)), ())) * max(a.shape[-2:]))
    values = abs(diagonal(r, 0, -2, -1))
    limit = maximum(least[..., None], convert(rtol, F64)[..., None] * values[..., :1])
    is_dropped = (values <= limit)[..., None]
    # Solving with all of R keeps the derivative right where singular values are equal.
    r = where(is_dropped | is_dropped.mT, identity_like(r), r)
    inverse = v @ matrix_solve(r, where(is_dropped, 0, q.mT))
    return _rounded(x, inverse.mT if is_wide else inverse)[0]


@op("MatrixExp")
def matrix_exp(input: Tensor) -> Tensor:
    """Taylor's series for the matrix halved until it is small, then a squaring for each halving."""
    x = _matrices(input)
    one, size = identity_like(x), stop_gradient(sum(abs(x), (-2, -1), True))
    halvings = ceil(log2(clamp(where(isfinite(size), size, 1), min=1)))
    small = x * pow(0.5, halvings)

    def add_term(carried: Tensors, k: Tensors) -> tuple[Tensors, Tensors]:
        return [one + small @ carried[0] / (k[0] + 1)], ()

    def square(carried: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
        y, left = carried
        active = where(left > 0, y, 0)  # so that a finished matrix cannot overflow
        return [where(left > 0, active @ active, y), left - 1], ()

    (y,), _ = scan(add_term, [one], [iota(0, (18,), F64)], 18, backward=True)
    count = convert(reduce("max", halvings, None), I64) if x.size else 0
    return _rounded(input, scan(square, [y, halvings], [], count)[0][0])[0]
