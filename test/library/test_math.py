"""What a comparison with MindSpore cannot show: accuracy at the extremes, einsum, and loops."""

import math
from statistics import NormalDist

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, ops

_SIZES = np.array(
    [1e-30, 1e-9, 1e-4, 0.003, 0.3, 0.7, 0.9999, 1, 1.0001, 7.3, 14.9, 15.1, 89, 2**30, 1e37]
)
_EXTREMES = np.concatenate([_SIZES, -_SIZES, [0, np.inf, -np.inf, np.nan]])
_ACCURATE = {
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "exp2": np.exp2,
    "log2": np.log2,
    "log10": np.log10,
}


def _random(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_accurate_at_the_extremes(dtype):
    x = _EXTREMES.astype(dtype)
    results = ms.jit(lambda x: [getattr(ops, name)(x) for name in _ACCURATE])(Tensor(x))
    for (name, reference), result in zip(_ACCURATE.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = reference(x.astype(np.float64)).astype(dtype)
        np.testing.assert_allclose(
            result.asnumpy(), expected, 8 * np.finfo(dtype).eps, err_msg=name
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erfinv_is_accurate_near_zero_and_one(dtype):
    eps = np.finfo(dtype).eps
    x = np.array([1e-30, 1e-9, 0.25, 0.5, 0.9, 0.99999, 1 - eps / 2], dtype).tolist()
    tails = [-NormalDist().inv_cdf((1 - value) / 2) / math.sqrt(2) for value in x[2:]]
    expected = [value * math.sqrt(math.pi) / 2 for value in x[:2]] + tails
    np.testing.assert_allclose(ops.erfinv(Tensor(np.array(x, dtype))).asnumpy(), expected, 8 * eps)


def test_i0_is_accurate_on_both_sides_of_its_split():
    x = np.array([0, 1e-5, -3, 14.99, 15, -40, 700])
    np.testing.assert_allclose(ops.i0(Tensor(x)).asnumpy(), np.i0(x), 1e-12)


def test_nextafter_takes_one_step():
    values = np.array([0, -0.0, 1, -1, 3e38, np.inf, -np.inf, np.nan], np.float32)
    x, goal = np.meshgrid(values, values)
    result = ops.nextafter(Tensor(x), Tensor(goal))
    np.testing.assert_array_equal(result.asnumpy(), np.nextafter(x, goal))


@pytest.mark.parametrize(
    ("function", "at", "first", "second"),
    [
        (ops.asinh, 0, 1, 0),
        (ops.cosh, 0, 0, 1),
        (ops.sinc, 0, 0, -(math.pi**2) / 3),
        (ops.erfinv, 0, math.sqrt(math.pi) / 2, 0),
        (ops.i0, 0, 0, 0.5),
        (lambda x: ops.logaddexp(x, Tensor(1.0)), 1, 0.5, 0.25),
        (lambda x: ops.xlogy(x, 2.0), 0, math.log(2), 0),
    ],
)
def test_derivatives_are_right_where_a_formula_changes(function, at, first, second):
    x = Tensor(at, ms.float32)
    found = [float(ms.grad(function)(x)), float(ms.grad(ms.grad(function))(x))]
    np.testing.assert_allclose(found, [first, second], 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ba", [(2, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii", [(3, 3, 3)]),
        ("i...i", [(3, 2, 3)]),
        ("ij,kl->li", [(2, 3), (4, 5)]),
        ("ij,ij->j", [(1, 3), (4, 3)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        (",i", [(), (3,)]),
        ("aB,Bc,cA", [(2, 3), (3, 4), (4, 5)]),
        ("bi,oij,bj->bo", [(2, 3), (5, 3, 4), (2, 4)]),
        ("i,i,i", [(3,), (3,), (3,)]),
        ("...qd,k...d->q...k", [(2, 1, 3, 4), (6, 5, 4)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum_agrees_with_numpy(equation, shapes):
    arrays = [_random(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    result = ops.einsum(equation, *map(Tensor, arrays)).asnumpy()
    np.testing.assert_allclose(result, np.einsum(equation, *arrays), strict=True)


@pytest.mark.parametrize("equation", ["ij", "ij,j,j", "i,j", "ij,i", "ij,j->k", "ij,j->ii", "i1,j"])
def test_einsum_refuses_a_wrong_equation(equation):
    with pytest.raises(ValueError, match="einsum"):
        ops.einsum(equation, ops.ones((2, 3)), ops.ones(3))


def test_einsum_takes_the_smallest_product_first():
    a, b = ops.ones((50, 2)), ops.ones((2, 50))
    text = ms.compile(lambda a, b, v: ops.einsum("ij,jk,k", a, b, v), a, b, ops.ones(50)).ir("ms")
    assert "ms.matmul" in text
    assert "50x50" not in text


def test_elimination_is_a_loop_of_the_graph():
    small, large = (ms.compile(ops.inverse, ops.eye(n)).ir("ms") for n in (5, 40))
    assert small.count("\n") == large.count("\n")


def test_loops_run_under_vmap():
    a = _random(3, 4, 4)
    x, y = np.array([[12, 0], [89, -6]]), np.array([[18, 5], [55, 4]])
    for transform in (ms.vmap, lambda function: ms.jit(ms.vmap(function))):
        np.testing.assert_allclose(transform(ops.inverse)(Tensor(a)).asnumpy(), np.linalg.inv(a))
        np.testing.assert_array_equal(transform(ops.gcd)(Tensor(x), Tensor(y)), np.gcd(x, y))


def test_a_determinant_has_a_second_derivative():
    a = _random(3, 3)

    def cubic(t):
        return ops.det(Tensor(a) + t * ops.eye(3, dtype=ms.float64))

    second = ms.jit(ms.grad(ms.grad(cubic)))(Tensor(0.5, ms.float64))
    assert float(second) == pytest.approx(6 * 0.5 + 2 * np.trace(a))


def test_a_positional_max_has_no_indices_in_graph_mode():
    class Peaks(ms.nn.Cell):
        def construct(self, x):
            return x.max(1), x.min(dim=1)

    x = Tensor([[1.0, 3.0], [4.0, 2.0]])
    assert [part.tolist() for part in Peaks()(x)[0]] == [[3, 4], [1, 0]]
    ms.set_context(mode=ms.GRAPH_MODE)
    try:
        highest, (_, lowest_at) = Peaks()(x)
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)
    assert (highest.tolist(), lowest_at.tolist()) == ([3, 4], [0, 1])


@pytest.mark.parametrize("order", [40, -40])
def test_a_norm_of_a_high_order_stays_in_range(order):
    x = np.array([[100, 101], [1e-3, -1.1e-3]])
    expected = np.linalg.norm(x, order, 1)
    slopes = np.sign(x) * (np.abs(x) / expected[:, None]) ** (order - 1)
    norms_and_slopes = ms.jit(ms.value_and_grad(lambda x: ops.norm(x, order, 1)))
    found = norms_and_slopes(Tensor(x, ms.float32))
    np.testing.assert_allclose(found[0].asnumpy(), expected, rtol=1e-6)
    np.testing.assert_allclose(found[1].asnumpy(), slopes, rtol=1e-4)


def test_zeta_reaches_its_limits():
    s, q = Tensor([2000, np.inf, 1e20, 2], ms.float64), Tensor([1, 1, 2, np.inf], ms.float64)
    assert ops.zeta(s, q).tolist() == [1, 1, 0, 0]


def test_nanmean_sums_integers_without_wrapping():
    assert float(ops.nanmean(Tensor([200, 100], ms.uint8))) == 150
    assert float(ops.nanmean(Tensor([3, np.nan]), dtype=ms.int32)) == 3


def test_logcumsumexp_has_no_gradient_for_masked_terms():
    x = Tensor([-np.inf, -np.inf, 1, 1])
    assert ops.logcumsumexp(x, 0)[:3].tolist() == [-np.inf, -np.inf, 1]
    assert ms.grad(lambda x: ops.logcumsumexp(x, 0)[-1])(x).tolist() == [0, 0, 0.5, 0.5]
