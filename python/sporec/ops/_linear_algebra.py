"""Inverses, determinants and Cholesky factors, as loops with a step for each column.

They are unblocked. Their gradients are formulas, since that of a loop records the matrix at each
step. Only `det` goes through its loop, which needs no inverse and so allows a singular matrix.
"""

import math
from collections.abc import Callable

from sporec._backward import with_rule
from sporec._tape import apply
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import log, sign, sqrt
from sporec.ops._diagonals import tril, triu
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, fitted, floating, in_floats, widened
from sporec.ops._reductions import all, argmax, prod, reduce, sum
from sporec.ops._regions import along
from sporec.ops._scan import Tensors, scan
from sporec.ops._shapes import concat, swapaxes
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import I64

_Pair = tuple[Tensor, Tensor]


def check_square(x: Tensor) -> None:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"needs square matrices, got {x._type}")


def _positions(x: Tensor) -> _Pair:
    """The numbers of the rows as a column, and of the columns as a row."""
    rows, columns = x.shape[-2:]
    return apply(core.Iota(0, (rows, 1), I64)), apply(core.Iota(1, (1, columns), I64))


def eye_like(x: Tensor) -> Tensor:
    rows, columns = _positions(x)
    return fitted(rows == columns, dtype_of(x), x.shape)


def identity_like(x: Tensor) -> Tensor:
    check_square(x)
    return eye_like(x)


def _picked(x: Tensor, is_chosen: Tensor, axis: int) -> Tensor:
    return sum(where(is_chosen, x, 0), axis, True)


def _by_columns(step: Callable[..., Tensors], *state: Tensor) -> Tensors:
    """`step` takes a column's number and the state, of which the first is the matrices."""
    if not (n := state[0].shape[-2]):
        return state
    numbers = apply(core.Iota(0, (n,), I64))
    return scan(lambda carried, k: (step(*k, *carried), ()), state, [numbers], n)[0]


def _eliminate_column(k: Tensor, table: Tensor, pivots: Tensor) -> Tensors:
    rows, columns = _positions(table)
    chosen = argmax(where(rows >= k, abs(_picked(table, columns == k, -1)), -1), -2, True)
    row = _picked(table, rows == chosen, -2)
    pivot = _picked(row, columns == k, -1)
    row = row / where(pivot == 0, 1, pivot)
    table = where(rows == chosen, _picked(table, rows == k, -2), table)
    table = where(rows == k, row, table - _picked(table, columns == k, -1) * row)
    return table, where(rows == k, where(chosen == k, pivot, -pivot), pivots)


def _eliminate_largest(k: Tensor, table: Tensor, pivots: Tensor) -> Tensors:
    """Exchanges columns too, negating one to keep the determinant."""
    rows, columns = _positions(table)
    sizes = where((rows >= k) & (columns >= k), abs(table), -1)
    is_chosen = columns == argmax(reduce("max", sizes, -2, True), -1, True)
    others = where(is_chosen, -_picked(table, columns == k, -1), table)
    return _eliminate_column(k, where(columns == k, _picked(table, is_chosen, -1), others), pivots)


def _eliminated(table: Tensor, step: Callable[..., Tensors] = _eliminate_column) -> Tensors:
    """Gauss-Jordan with row exchanges. Also the pivots, whose product is the determinant."""
    return _by_columns(step, table, fitted(1, dtype_of(table), (*table.shape[:-1], 1)))


def _with_gradient(y: Tensor, inputs: Tensors, rule: Callable[[Tensor, Tensor], Tensors]) -> Tensor:
    """`rule` takes y and its cotangent, and gives those of the inputs."""

    def on_terms(_: list[Term], outputs: list[Term], seeds: list[Term]) -> list[Term]:
        return [dx._read() for dx in rule(*map(Tensor._of, outputs + seeds))]

    return Tensor._of(*with_rule([x._read() for x in inputs], [y._read()], on_terms))


def _solved(matrix: Tensor, rhs: Tensor) -> Tensor:
    table, pivots = _eliminated(concat([matrix, rhs], -1))
    columns = range(matrix.shape[-1], table.shape[-1])
    return along(table, rhs.ndim - 1, columns) / all(pivots, -2, True)


@op("MatrixInverse", method=True, attributes=["adjoint"])
@in_floats
def inverse(input: Tensor, *, adjoint: bool = False) -> Tensor:
    """A singular matrix gives infinities or NaNs."""
    identity, matrix = identity_like(input), input.mT if adjoint else input
    return _with_gradient(_solved(matrix, identity), [matrix], lambda y, dy: [-y.mT @ dy @ y.mT])


@op("MatrixSolve", attributes=["adjoint"])
@in_floats
def matrix_solve(matrix: Tensor, rhs: Tensor, adjoint: bool = False) -> Tensor:
    check_square(matrix)
    if matrix.shape[:-1] != rhs.shape[:-1]:
        raise ShapeError(f"cannot solve {matrix._type} for {rhs._type}")
    matrix = matrix.mT if adjoint else matrix

    def gradients(y: Tensor, dy: Tensor) -> Tensors:
        of_rhs = inverse(matrix).mT @ dy
        return -of_rhs @ y.mT, of_rhs

    return _with_gradient(_solved(matrix, rhs), [matrix, rhs], gradients)


@primitive("MatrixTriangularSolve")
def _triangular_solve(
    matrix: Tensor, rhs: Tensor, *, lower: bool = True, adjoint: bool = False
) -> Tensor:
    return matrix_solve(tril(matrix) if lower else triu(matrix), rhs, adjoint)


def _pivots(x: Tensor) -> Tensor:
    check_square(x)
    return _eliminated(x)[1]


@op("MatrixDeterminant", method=True, classic=["matrix_determinant"])
@in_floats
def det(input: Tensor) -> Tensor:
    value = prod(_pivots(stop_gradient(input)), (-2, -1))
    # The loop has the right derivative only if a pivot that vanishes comes last.
    steady = prod(_eliminated(input, _eliminate_largest)[1], (-2, -1))
    return _with_gradient(value, [steady], lambda _, dy: [dy])


@op("LogMatrixDeterminant", method=True, classic=["log_matrix_determinant"])
def slogdet(input: Tensor) -> _Pair:
    dtype = floating(dtype_of(input))
    x = widened(convert(input, dtype))
    pivots = _pivots(stop_gradient(x))
    signs, logarithm = prod(sign(pivots), (-2, -1)), sum(log(abs(pivots)), (-2, -1))
    logarithm = _with_gradient(logarithm, [x], lambda _, dy: [dy[..., None, None] * inverse(x).mT])
    return convert(signs, dtype), convert(logarithm, dtype)


@op(method=True)
def logdet(input: Tensor) -> Tensor:
    signs, logarithm = slogdet(input)
    return logarithm + where(signs < 0, math.nan, signs * 0)


@op("MatrixPower", method=True, attributes=["n"])
def matrix_power(input: Tensor, n: int) -> Tensor:
    check_square(input)
    if n <= 1:
        return matrix_power(inverse(input), -n) if n < 0 else input if n else identity_like(input)
    even = matrix_power(input @ input, n // 2)
    return even @ input if n % 2 else even


def _factor_column(k: Tensor, table: Tensor) -> Tensors:
    rows, columns = _positions(table)
    column = where(rows >= k, _picked(table, columns == k, -1), 0)
    column = column / sqrt(_picked(column, rows == k, -2))
    return [where(columns == k, column, table - column * swapaxes(column, -1, -2))]


def _factor_gradient(lower: Tensor, cotangent: Tensor) -> Tensors:
    product, undo = lower.mT @ cotangent, inverse(lower)
    return [undo.mT @ (tril(product) + tril(product, -1).mT) @ undo * 0.5]


@op("Cholesky", method=True, attributes=["upper"])
@in_floats
def cholesky(input_x: Tensor, upper: bool = False) -> Tensor:
    """Reads one triangle, and has a symmetric gradient. An indefinite matrix gives NaNs."""
    check_square(input_x)
    (lower,) = _by_columns(_factor_column, input_x.mT if upper else input_x)
    lower = _with_gradient(lower, [input_x], _factor_gradient)
    return lower.mT if upper else lower


@op("CholeskySolve", method=True, attributes=["upper"])
@in_floats
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    lower = tril(swapaxes(input2, -1, -2) if upper else input2)
    return matrix_solve(lower, matrix_solve(lower, input), adjoint=True)


@op("CholeskyInverse", method=True, attributes=["upper"])
def cholesky_inverse(input_x: Tensor, upper: bool = False) -> Tensor:
    return cholesky_solve(identity_like(input_x), input_x, upper)
