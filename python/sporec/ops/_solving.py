"""Least squares, and the uses of factors that LAPACK's conventions pack into one matrix."""

from typing import Annotated, Literal

from sporec.common.tensor import Tensor
from sporec.ops._creation import iota
from sporec.ops._decompositions import pinv
from sporec.ops._diagonals import tril, triu
from sporec.ops._linear_algebra import eye_like, matrix_solve
from sporec.ops._logic import where
from sporec.ops._operands import check_alike, common_shape, convert, dtype_of, fitted, in_floats
from sporec.ops._padding import pad
from sporec.ops._reductions import sum
from sporec.ops._regions import moved
from sporec.ops._scan import Tensors, scan
from sporec.ops._spellings import op, primitive
from sporec.ops._value_checks import require_at_hand
from sporec_dialects import ShapeError
from sporec_dialects.tensors import F64, I64

_Factors = tuple[Tensor, Tensor, Tensor]


@op(method=True)
@in_floats
def lstsq(input: Tensor, A: Tensor) -> Tensor:
    """Of several solutions, the shortest."""
    if input.ndim != 2 or A.ndim not in (1, 2) or len(input) != len(A):
        raise ShapeError(f"cannot solve {input._type} for {A._type}")
    return pinv(input) @ A


@primitive("Lstsq")
def _lstsq(
    x: Tensor,
    a: Tensor,
    *,
    fast: Literal[True] = True,
    l2_regularizer: Annotated[float, "[0, 0]"] = 0.0,
) -> Tensor:
    return lstsq(x, a)


@primitive("MatrixSolveLs")
def _ridge(matrix: Tensor, rhs: Tensor, l2_regularizer: Tensor, *, fast: bool = True) -> Tensor:
    """As in MindSpore, only the fast method is regularized."""
    if matrix.ndim < 2 or matrix.shape[:-1] != rhs.shape[:-1]:
        raise ShapeError(f"cannot solve {matrix._type} for {rhs._type}")
    a, b = convert(matrix, F64), convert(rhs, F64)
    if not fast:
        return convert(pinv(a) @ b, dtype_of(matrix))
    is_tall = a.shape[-2] >= a.shape[-1]
    gram = a.mT @ a if is_tall else a @ a.mT
    gram = gram + eye_like(gram) * l2_regularizer
    solution = matrix_solve(gram, a.mT @ b) if is_tall else a.mT @ matrix_solve(gram, b)
    return convert(solution, dtype_of(matrix))


def _check_packed(table: Tensor, numbers: Tensor) -> None:
    """That there is at most one number for each element of each matrix's diagonal."""
    if (
        table.ndim < 2
        or numbers.ndim != table.ndim - 1
        or numbers.shape[:-1] != table.shape[:-2]
        or numbers.shape[-1] > min(table.shape[-2:])
    ):
        raise ShapeError(f"cannot unpack {table._type} with {numbers._type}")


def _permutation(pivots: Tensor, size: int) -> Tensor:
    """Step k exchanged row k with the row `pivots[k]`, counted from 1."""
    count, rows = pivots.shape[-1], iota(0, (size,))
    cause = f"needs pivots from 1 to {size}"
    require_at_hand(lambda x: (x >= 1) & (x <= size), pivots, cause=cause)

    def exchange(carried: Tensors, given: Tensors) -> tuple[Tensors, Tensors]:
        (places,), (k, other) = carried, given
        other = other[..., None] - 1
        return [where(places == k, other, where(places == other, k, places))], ()

    steps = [iota(0, (count,)), moved(convert(pivots, I64), pivots.ndim - 1, 0)]
    (places,), _ = scan(exchange, [fitted(rows, I64, (*pivots.shape[:-1], size))], steps, count)
    return places[..., None] == rows


def _unpacked(table: Tensor, pivots: Tensor) -> _Factors:
    _check_packed(table, pivots)
    count = min(table.shape[-2:])
    lower = (tril(table, -1) + eye_like(table))[..., :count]
    exchanges = convert(_permutation(pivots, table.shape[-2]), dtype_of(table))
    return exchanges, lower, triu(table)[..., :count, :]


@op()
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor | None, ...]:
    exchanges, *triangles = _unpacked(LU_data, LU_pivots)
    return exchanges if unpack_pivots else None, *(triangles if unpack_data else (None, None))


@primitive("LuUnpack")
def _lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, *, unpack_data: bool = True, unpack_pivots: bool = True
) -> _Factors:
    """Unlike the function, it gives all three factors whatever it is told."""
    return _unpacked(LU_data, LU_pivots)


def _solved(matrix: Tensor, rhs: Tensor) -> Tensor:
    batch = common_shape(matrix.shape[:-2], rhs.shape[:-2])
    matrix, rhs = (fitted(x, dtype_of(x), batch + x.shape[-2:]) for x in (matrix, rhs))
    return matrix_solve(matrix, rhs)


@op("LuSolve", method=True)
def lu_solve(b: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    exchanges, lower, upper = _unpacked(LU_data, LU_pivots)
    return _solved(upper, _solved(lower, exchanges.mT @ b))


@op("Orgqr", method=True)
@in_floats
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """The product of reflections, whose normals lie below the diagonal and scales in `input2`."""
    _check_packed(input, input2)
    if input.shape[-2] < input.shape[-1]:
        raise ShapeError(f"needs at least as many rows as columns, got {input._type}")

    def reflect(carried: Tensors, given: Tensors) -> tuple[Tensors, Tensors]:
        (q,), normal, scale = carried, given[0][..., None], given[1][..., None, None]
        return [q - scale * normal * sum(normal * q, -2, True)], ()

    count = input2.shape[-1]
    normals = (tril(input, -1) + eye_like(input))[..., :count]
    steps = [moved(x, x.ndim - 1, 0) for x in (normals, input2)]
    return scan(reflect, [eye_like(input)], steps, count, backward=True)[0][0]


@primitive("TridiagonalMatMul")
def _tridiagonal_matmul(
    superdiag: Tensor, maindiag: Tensor, subdiag: Tensor, rhs: Tensor
) -> Tensor:
    check_alike(maindiag, superdiag, subdiag)
    if rhs.ndim < 2 or maindiag.shape != (*rhs.shape[:-2], 1, rhs.shape[-2]):
        raise ShapeError(f"cannot multiply {rhs._type} by diagonals of {maindiag._type}")
    above = pad(superdiag.mT[..., :-1, :] * rhs[..., 1:, :], (0, 0, 0, 1))
    below = pad(subdiag.mT[..., 1:, :] * rhs[..., :-1, :], (0, 0, 1, 0))
    return above + maindiag.mT * rhs + below


@primitive("TridiagonalSolve")
def _tridiagonal_solve(diagonals: Tensor, rhs: Tensor, *, partial_pivoting: bool = True) -> Tensor:
    """The diagonals are the rows, the upper first. Pivots are always used, which only helps."""
    if rhs.ndim < 2 or diagonals.shape != (*rhs.shape[:-2], 3, size := rhs.shape[-2]):
        raise ShapeError(f"cannot solve for {rhs._type} with diagonals of {diagonals._type}")
    offsets = iota(1, (1, size)) - iota(0, (size, 1))
    upper, main, lower = (diagonals[..., at, :, None] for at in range(3))
    beside = where(offsets == 1, upper, where(offsets == -1, lower, 0))
    return matrix_solve(where(offsets == 0, main, beside), rhs)
