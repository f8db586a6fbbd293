"""Decompositions and special functions, at sizes and precisions that the comparisons lack."""

import math

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, ops


def with_singular_values(values, height):
    random = np.random.default_rng(0)
    u, v = (np.linalg.qr(random.normal(size=(n, len(values))))[0] for n in (height, len(values)))
    return u * values @ v.T


@pytest.mark.parametrize(
    "values", [np.logspace(0, -12, 41), np.repeat([2.0, 0], [20, 21])], ids=["graded", "deficient"]
)
def test_svd_has_orthogonal_factors_at_any_rank(values):
    matrix = with_singular_values(values, 50)
    s, u, v = (y.asnumpy() for y in ops.svd(Tensor(matrix)))
    np.testing.assert_allclose(s, values, atol=1e-12)
    np.testing.assert_allclose(u * s @ v.T, matrix, atol=1e-12)
    np.testing.assert_allclose([u.T @ u, v.T @ v], [np.eye(41)] * 2, atol=1e-12)


def test_gradients_hold_where_singular_values_are_equal():
    q = with_singular_values(np.ones(3), 3)
    nuclear = ms.grad(lambda x: ops.norm(x, "nuc"))(Tensor(q))
    np.testing.assert_allclose(nuclear.asnumpy(), q, atol=1e-12)
    inverse = ms.grad(lambda x: ops.pinv(x).sum())(Tensor(q))
    np.testing.assert_allclose(inverse.asnumpy(), -q @ np.ones((3, 3)) @ q, atol=1e-12)


def test_factors_hold_at_any_scale_and_for_repeated_rows():
    n, random = 24, np.random.default_rng(0)
    general, repeated = random.normal(size=(n, n)), np.outer(np.arange(n), np.ones(n))
    units = np.stack([general, general, np.ones((n, n)), repeated, repeated.T])
    scales = np.array([1e-200, 1e200, 1e-3, 1, 1])[:, None, None]
    s, u, v, q, r = (y.asnumpy() for f in (ops.svd, ops.qr) for y in f(Tensor(units * scales)))
    np.testing.assert_allclose([u * s[:, None] @ v.mT, q @ r] / scales, [units] * 2, atol=1e-11)
    for factor in (u, v, q):
        np.testing.assert_allclose(factor.mT @ factor, [np.eye(n)] * 5, atol=1e-12)


def test_singular_values_of_zero_leave_the_gradient_alone():
    x = np.outer(np.arange(12), np.ones(12))
    gradient = ms.grad(lambda x: ops.svd(x, compute_uv=False).square().sum())(Tensor(x))
    np.testing.assert_allclose(gradient.asnumpy(), 2 * x, atol=1e-11)


def test_a_triangular_matrix_is_its_own_r():
    x = np.array([[2.0, 1, 1], [0, -3, 1], [0, 0, 1]])
    (q, r), (packed, factors) = ops.qr(Tensor(x)), ops.geqrf(Tensor(x))
    np.testing.assert_allclose([q, r, packed], [np.eye(3), x, x], atol=1e-14)
    np.testing.assert_array_equal(factors.asnumpy(), 0)


def test_the_gradient_of_a_singular_determinant_is_its_cofactors():
    x = Tensor([[[0.0, 1, 0], [0, 0, 1], [0, 0, 0]], [[1, 2, 3], [2, 4, 5], [3, 6, 7]]])
    rows = x.asnumpy()
    cofactors = np.cross(np.roll(rows, -1, 1), np.roll(rows, -2, 1))
    np.testing.assert_allclose(ms.vmap(ms.grad(ops.det))(x).asnumpy(), cofactors, atol=1e-5)


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda: ops.Eigh()(ops.ones((1, 3))), "square"),
        (lambda: ops.pinv(ops.ones((3, 1)), hermitian=True), "square"),
        (lambda: ops.lu_unpack(ops.eye(2), Tensor([0, 1])), "pivots from 1 to 2"),
        (lambda: ops.lu_solve(ops.eye(2), ops.eye(2), Tensor([1, 3])), "pivots from 1 to 2"),
    ],
)
def test_what_cannot_be_factors_is_refused(use, cause):
    with pytest.raises(ValueError, match=cause):
        use()


def test_each_example_of_matrix_exp_is_squared_its_own_number_of_times():
    angles = np.array([0.01, 1, 500])[:, None, None]
    turn = np.array([[0, -1], [1, 0]])
    found = ms.jit(ms.vmap(ops.matrix_exp))(Tensor(angles * turn)).asnumpy()
    np.testing.assert_allclose(
        found, np.cos(angles) * np.eye(2) + np.sin(angles) * turn, atol=1e-11
    )


@pytest.mark.parametrize("count", [3, 100_000])
def test_igammac_is_a_poisson_sum(count):
    rates = count + np.array([-1, 0, 1]) * math.sqrt(count)
    factorials = np.array([math.lgamma(k + 1) for k in range(count)])
    terms = np.exp(np.log(rates)[:, None] * np.arange(count) - rates[:, None] - factorials)
    found = ops.igammac(Tensor(count, ms.float64), Tensor(rates)).asnumpy()
    np.testing.assert_allclose(found, terms.sum(1), rtol=1e-8)


def test_the_private_primitives_stay_out_of_ops():
    from sporec.ops.operations import _grad_ops

    assert not {*_grad_ops.__all__} & {*dir(ops)}
