"""The f32 functions, over the whole range of floats."""

import numpy as np
import pytest

from compiler.programs import run_op
from sporec_dialects import ops

SPECIAL = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], np.float32)
SPREAD = np.arange(0, 2**32, 20011, dtype=np.uint64).astype(np.uint32).view(np.float32)


FUNCTIONS = ["Exp", "Expm1", "Log", "Log1p", "Sigmoid", "Tanh", "Erf", "Erfc", "Sin", "Cos"]


@pytest.mark.parametrize("op", [getattr(ops, name) for name in FUNCTIONS])
def test_within_four_ulp(op):
    x = np.concatenate([SPECIAL, SPREAD])
    actual = run_op(op(), x)
    with np.errstate(all="ignore"):
        exact = op().run(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    errors = abs(actual[finite] - exact[finite]) / np.spacing(abs(rounded[finite]))
    assert errors.max() <= 4


@pytest.mark.parametrize("op", [ops.Sin, ops.Cos])
def test_waves_are_within_one_ulp_at_their_zeros_and_peaks(op):
    """The floats nearest to the multiples of pi / 2, on past the end of the polynomial's range."""
    x = (np.arange(700_000) * (np.pi / 2)).astype(np.float32)
    actual, exact = run_op(op(), x), op().run(x.astype(np.float64))
    assert (abs(actual - exact) <= np.spacing(abs(exact).astype(np.float32))).all()
    assert abs(actual).max() <= 1


def test_sine_keeps_the_sign_of_zero():
    assert np.signbit(run_op(ops.Sin(), SPECIAL[:2])).tolist() == [False, True]


@pytest.mark.parametrize(
    ("order", "x", "expected"),
    [
        (0, [1, 0.5, -0.5], np.array([0, -np.log(4), 2 - np.log(4)]) - np.euler_gamma),
        (0, [0, -0.0, -2, np.inf], [-np.inf, np.inf, np.nan, np.inf]),
        (1, [1, -0.5, 0, -2, np.inf], [np.pi**2 / 6, np.pi**2 / 2 + 4, np.inf, np.inf, 0]),
        (2, [0.25, 0.75], np.array([-2, 2]) * np.pi**3 - 56 * 1.2020569031595942),
        (3, [1, 0.5], [np.pi**4 / 15, np.pi**4]),
    ],
)
def test_polygamma_has_its_closed_forms(order, x, expected):
    x = np.array(x, np.float64)
    for actual in (run_op(ops.Polygamma(order), x), ops.Polygamma(order).run(x)):
        np.testing.assert_allclose(actual, expected, rtol=1e-13)
