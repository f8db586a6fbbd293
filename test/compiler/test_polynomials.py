"""The f32 functions, over the whole range of floats."""

import numpy as np
import pytest

from compiler.programs import run_op
from sporec_dialects import ops

SPECIAL = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], np.float32)
SPREAD = np.arange(0, 2**32, 20011, dtype=np.uint64).astype(np.uint32).view(np.float32)


@pytest.mark.parametrize(
    "op", [ops.Exp, ops.Expm1, ops.Log, ops.Log1p, ops.Sigmoid, ops.Tanh, ops.Erf]
)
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
