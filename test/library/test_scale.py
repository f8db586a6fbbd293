"""Work and memory stay in proportion to the operands, also in a gradient."""

import math
import re

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, ops
from sporec_dialects import TensorType
from sporec_dialects import ops as core


def largest_stored(function, *shapes):
    """The elements of the largest tensor that passes between the gradient's kernels."""
    gradient = ms.grad(lambda *xs: ops.sin(function(*xs)).sum(), tuple(range(len(shapes))))
    text = ms.compile(gradient, *map(ops.zeros, shapes)).ir("fused")
    _, stored = text.split("func.func @main(")
    return max(math.prod(map(int, s.split("x"))) for s in re.findall(r"<([\dx]+)x[fi]", stored))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.cdist(x, x * 2),
        lambda x: ops.cdist(x, x * 2, 1.0),
        ops.pdist,
        ops.inverse,
        ops.cholesky,
        lambda x: ops.slogdet(x)[1],
        lambda x: ops.matrix_solve(x, x * 2),
    ],
    ids=["cdist", "manhattan", "pdist", "inverse", "cholesky", "slogdet", "solve"],
)
def test_a_matrix_has_no_cubic_gradient(function):
    assert largest_stored(function, (256, 256)) <= 256**3 / 16


def test_a_filter_as_wide_as_its_image_has_no_padded_gradient():
    assert largest_stored(ops.conv2d, (2, 1, 9, 300), (32, 1, 1, 300)) <= 2 * 32 * 300


def test_the_gradient_of_a_global_pool_visits_its_one_window():
    spread = core.OverlapAdd((57, 57), (1, 1), (1, 1), (2, 57, 58, 4))
    assert spread.extents(TensorType((2, 1, 2, 57, 57, 4), np.dtype("f4"))) == (1, 2)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_formulas_for_matrices_hold_at_each_order(order):
    a = Tensor(np.array([[4, 1, 0], [1, 3, -1], [0, -1, 5]], "f8"))

    def function(t):
        x = a + t * a @ a + t * t * a.triu()
        parts = ops.inverse(x), ops.matrix_solve(x, a * t, True), ops.cholesky(x + x.T)
        return (sum(parts) * a).sum() + ops.slogdet(x)[1]

    for _ in range(order - 1):
        function = ms.grad(function)
    t, step = Tensor(0.1, ms.float64), 1e-6
    expected = float(function(t + step) - function(t - step)) / (2 * step)
    assert float(ms.grad(function)(t)) == pytest.approx(expected, rel=1e-6)
    assert float(ms.jvp(function, t, t / t)[1]) == pytest.approx(expected, rel=1e-6)


def test_counts_that_overflow_are_refused():
    with pytest.raises(ValueError, match="at most"):
        ops.repeat_interleave(ops.ones(4), [2**62] * 4)


def test_no_regions_give_no_samples():
    assert ops.ROIAlign(2, 2, 1.0, 0)(ops.ones((1, 3, 4, 4)), ops.ones((0, 5))).shape[0] == 0
