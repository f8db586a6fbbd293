"""Running totals, sorting and searching, where MindSpore gives no answer to compare with."""

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, ops

X = np.random.default_rng(0).normal(size=(3, 4, 6))


def test_logcumsumexp_holds_over_any_range():
    x = np.array([-np.inf, -np.inf, -900, -899, 0, 500, 400, np.inf, 1], "f4")
    for function in (ops.logcumsumexp, ms.jit(ops.logcumsumexp)):
        np.testing.assert_allclose(function(Tensor(x), 0).asnumpy(), np.logaddexp.accumulate(x))
    gradient = ms.grad(lambda x: ops.logcumsumexp(x, 0))(Tensor([-900.0, -900.0, 500.0]))
    np.testing.assert_allclose(gradient.asnumpy(), [1.5, 0.5, 1])


@pytest.mark.parametrize("axis", [None, 0, -2])
@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
def test_quantiles_are_numpys(name, axis):
    x, q = np.where(X > 1.5, np.nan, X), np.array([0, 0.3, 0.5, 1])
    for keepdims in (False, True):
        actual = getattr(ops, name)(Tensor(x), Tensor(q), axis, keepdims).asnumpy()
        expected = getattr(np, name)(x, q, axis, keepdims=keepdims)
        np.testing.assert_allclose(actual, expected, strict=True)


def test_a_quantile_outside_the_unit_interval_is_refused_or_in_a_graph_nan():
    x, q = Tensor([1.0, 2, 3]), Tensor([0.75, 1.5, -0.5])
    with pytest.raises(ValueError, match=r"needs 'q' in \[0, 1\]"):
        ops.quantile(x, q)
    np.testing.assert_array_equal(ms.jit(ops.quantile)(x, q).asnumpy(), [2.5, np.nan, np.nan])


@pytest.mark.parametrize("length", [0, 1, 7, 8, 100])
def test_searching_is_numpys(length):
    rng = np.random.default_rng(0)
    line, values = (rng.choice([*range(30), np.nan, np.inf], size) for size in (length, 200))
    line.sort()
    for side in ("left", "right"):
        found = ops.searchsorted(Tensor(line), Tensor(values), side=side)
        assert found.tolist() == line.searchsorted(values, side).tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.logcumsumexp(x, 1),
        lambda x: ops.CumProd(True, True)(x, 0),
        lambda x: ops.cummin(x, 0)[0],
        lambda x: ops.topk(x, 2)[0],
        lambda x: ops.median(x, 0)[0],
        lambda x: ops.quantile(x, 0.3, 1),
    ],
)
def test_two_derivatives_under_vmap(function):
    def slope(f, x, step=1e-5):
        return (f(Tensor(x + step * X)).asnumpy() - f(Tensor(x - step * X)).asnumpy()) / (2 * step)

    def cubed(x):
        return (function(x) ** 3).sum()

    first = ms.vmap(ms.grad(cubed))
    expected = [slope(lambda x, at=at: cubed(x[at]), X) for at in range(len(X))]
    np.testing.assert_allclose((first(Tensor(X)).asnumpy() * X).sum((1, 2)), expected, 1e-6)
    second = ms.grad(lambda x: first(x) * Tensor(X))(Tensor(X))
    np.testing.assert_allclose(second.asnumpy(), slope(first, X), 1e-6, 1e-8)
