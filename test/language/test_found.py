"""Faults that generated programs have shown, each as its smallest program."""

import numpy as np
import pytest

import sporec as ms
from sporec import ops

pytestmark = pytest.mark.filterwarnings("error")
X = np.array([0.5, -1.0, 2.0])


def test_the_result_of_vmap_outlives_the_grad_around_it():
    slope = ms.jit(ms.grad(ms.vmap(lambda x: x * x)))
    np.testing.assert_array_equal(slope(ms.Tensor(X)).asnumpy(), 2 * X)


def test_the_result_of_a_loop_on_constants_outlives_the_grad_around_it():
    def scaled(x):
        count = ops.zeros((), ms.float64)
        while count < 3:
            count += 1
        return x.sum(), count

    slope, (count,) = ms.jit(ms.grad(scaled, has_aux=True))(ms.Tensor(X))
    assert (slope.tolist(), count.item()) == ([1, 1, 1], 3)


def test_a_grad_gets_the_older_values_behind_one_that_python_has_read():
    w = ms.Parameter(X)

    def inner(u):
        y = ops.sin(u * w)
        return y if u.sum() > 0 else -y

    def outer(x):
        slope = ms.grad(inner)(x).sum()
        return slope if slope > 0 else -slope

    expected = np.cos(X * X) - X * X * np.sin(X * X)
    expected *= np.sign((X * np.cos(X * X)).sum())
    np.testing.assert_allclose(ms.grad(outer, None, w)(ms.Tensor(X)).asnumpy(), expected)


def test_one_arm_alone_may_set_a_bfloat16_variable():
    @ms.jit
    def halved(x):
        if x.sum() > 0:
            short = x.astype(ms.bfloat16)
            x = short.astype(x.dtype) / 2
        return x

    np.testing.assert_array_equal(halved(ms.Tensor(X)).asnumpy(), X / 2)
    assert ms.dtype_to_pytype(ms.bfloat16) is float
