"""Running totals and sorting, on the sizes and values that their rows in test_ops leave out."""

import numpy as np
import pytest

from compiler.programs import assert_same, gradients, run, run_op
from sporec_dialects import ops

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("length", "count"), [(1, 1), (40, 40), (40, 3), (3000, 3000), (3000, 50)])
def test_sorting_is_stable_with_nan_largest(length, count, descending):
    values = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-40, *RNG.normal(size=30)]
    floats = RNG.choice(values, (5, length))
    integers = RNG.choice([-(2**63), 2**63 - 1, *RNG.integers(-(2**40), 2**40, 30)], (5, length))
    op, arrays = ops.ArgSort(1, descending, count), [floats, floats.astype("f4"), integers]
    for x, actual in zip(arrays, run(lambda *xs: map(op, xs), *arrays), strict=True):
        for line, order in zip(x.tolist(), actual.tolist(), strict=True):
            keys = [(True, 0) if np.isnan(each) else (False, each) for each in line]
            assert order == sorted(range(length), key=keys.__getitem__, reverse=descending)[:count]
        assert_same(op.run(x), actual)


@pytest.mark.parametrize("shape", [(1,), (70, 300), (300, 1, 70), (5, 2000, 3), (0, 3)])
def test_lines_take_fused_operands_and_feed_other_kernels(shape):
    x, axes = RNG.integers(-9, 9, shape), range(len(shape))

    def build(x):
        totals = [ops.Cumulative(axis, True, "sum")(x * 2) + x for axis in axes]
        return [*totals, *(ops.ArgSort(axis, False, shape[axis])(-x) + x for axis in axes)]

    expected = [np.flip(np.flip(x * 2, axis).cumsum(axis), axis) + x for axis in axes]
    expected += [np.argsort(-x, axis, kind="stable") + x for axis in axes]
    for actual, wanted in zip(run(build, x), expected, strict=True):
        assert_same(actual, wanted)


def test_half_precision_accumulates_in_f32():
    assert run_op(ops.Cumulative(0, False, "sum"), np.ones(4096, "f2"))[-1] == 4096


def test_two_derivatives_of_a_running_product_are_exact_at_zeros():
    def build(x):
        (first,) = gradients(ops.Cumulative(0, False, "prod")(x), x.like(1), x)
        return [first, *gradients(first, x.like(1), x)]

    first, second = run(build, np.array([2.0, 0, 3, 0]))  # of a + ab + abc + abcd
    assert (first.tolist(), second.tolist()) == ([1, 8, 0, 0], [4, 12, 2, 6])
