"""The random initializers' scales, which the comparison with MindSpore cannot see."""

import math

import numpy as np
import pytest

import sporec as ms
from sporec.common import initializer as init

SHAPE, FAN_IN, FAN_OUT = (200, 100, 3), 300, 600
FLAT = math.sqrt(3)  # a uniform distribution's bound, in deviations


def values(kind, shape=SHAPE):
    ms.set_seed(0)
    return init.initializer(kind, shape).asnumpy()


@pytest.mark.parametrize(
    ("kind", "variance", "bound"),
    [
        (init.Normal(2), 4, None),
        (init.Uniform(3), 3, FLAT),
        (init.TruncatedNormal(1), 0.774, 2.274),
        (init.XavierNormal(2), 8 / (FAN_IN + FAN_OUT), None),
        (init.XavierUniform(), 2 / (FAN_IN + FAN_OUT), FLAT),
        (init.HeNormal(mode="fan_out", nonlinearity="tanh"), 25 / 9 / FAN_OUT, None),
        (init.HeUniform(math.sqrt(5)), 1 / 3 / FAN_IN, FLAT),
        (init.VarianceScaling(2), 2 / FAN_IN, 2.274),
        (init.VarianceScaling(2, "fan_out", "uniform"), 2 / FAN_OUT, FLAT),
        (init.VarianceScaling(2, "fan_avg", "untruncated_normal"), 4 / (FAN_IN + FAN_OUT), None),
    ],
)
def test_variance_and_bound(kind, variance, bound):
    drawn = values(kind) / math.sqrt(variance)
    assert (drawn.mean(), drawn.var()) == pytest.approx((0, 1), abs=0.02)
    assert abs(drawn).max() == pytest.approx(bound, rel=0.01) if bound else abs(drawn).max() > 3.5


@pytest.mark.parametrize("shape", [(3, 2, 4), (8, 3)])
def test_orthogonal(shape):
    matrix = values(init.Orthogonal(2), shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), [2] * 3, rtol=1e-5)


def test_a_user_can_register_a_class():
    @init._register("counting")
    class Ramp(init.Initializer):
        def __init__(self, start=1):
            super().__init__(start=start)

        def _initialize(self, arr):
            init._assignment(arr, np.arange(arr.size) + self._kwargs["start"])

    assert values("counting", 3).tolist() == values("Ramp", 3).tolist() == [1, 2, 3]
