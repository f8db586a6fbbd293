"""Kinds of fault that other compilers have had, through the public API and compiled kernels.

Each is tried below and above a vector's width and a thread's share.
"""

import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from sporec import ops

sizes = pytest.mark.parametrize("size", [3, 37, 100_003])


def compiled(function, *arrays):
    launches = sporec_runtime.launch_count()
    results = ms.jit(function)(*map(ms.Tensor, arrays))
    assert sporec_runtime.launch_count() > launches
    return [result.asnumpy() for result in results]


@sizes
def test_nan_is_not_lost_in_a_maximum_or_minimum(size):
    x = np.ones(size, np.float32)
    x[size // 2] = np.nan
    *elementwise, largest = compiled(
        lambda x: (ops.minimum(x, 2), ops.minimum(x * 0 + 2, x), ops.relu6(x), x.max()), x
    )
    for result in elementwise:
        np.testing.assert_array_equal(result, x)
    assert np.isnan(largest)


@sizes
def test_empty_reductions(size):
    total, mean = compiled(lambda x: (x.sum(1), x.mean(1)), np.zeros((size, 0), np.float32))
    np.testing.assert_array_equal(total, np.zeros(size))
    np.testing.assert_array_equal(mean, np.full(size, np.nan))


@sizes
def test_integer_division_rounds_down_and_never_traps(size):
    smallest = np.iinfo(np.int64).min
    a, b = np.resize([-9, smallest], size), np.resize([4, -1], size)
    quotient, remainder = compiled(lambda a, b: (a // b, a % b), a, b)
    np.testing.assert_array_equal(quotient, np.resize([-3, smallest], size))
    np.testing.assert_array_equal(remainder, np.resize([3, 0], size))


@pytest.mark.parametrize("size", [2, 37, 400])
def test_an_assigned_value_may_overlap_its_parameter(size):
    array = np.arange(1, size * size + 1, dtype=np.float32).reshape(size, size)
    p = ms.Parameter(array)
    compiled(lambda: (ops.assign(p, p.T),))
    np.testing.assert_array_equal(p.asnumpy(), array.T)


@sizes
def test_repeated_indices_add_up_in_a_gradient(size):
    indices = np.resize([1, 1, 0, 1], size + 1)
    gradient = ms.grad(lambda t, at: t[at].sum() + t[[1, 1, 0, 1]].sum())
    (found,) = compiled(lambda t, at: (gradient(t, at),), np.ones(3, np.float32), indices)
    np.testing.assert_array_equal(found, np.bincount(indices, minlength=3) + np.array([1, 3, 0]))


@sizes
def test_a_graph_does_not_go_stale(size):
    config, x = {"scale": 2}, ops.ones(size)
    scaled = ms.jit(lambda x: x * config["scale"])
    assert scaled(x).tolist() == [2] * size
    config["scale"] = 5
    assert scaled(x).tolist() == [5] * size


@sizes
def test_positions_follow_a_fused_transpose(size):
    x = np.zeros((2, size), np.float32)
    x[0, -1] = 7
    assert compiled(lambda x: (ops.argmax(x.T.flatten()),), x) == [2 * (size - 1)]


@sizes
def test_an_epilogue_applies_once_to_a_split_sum(size):
    assert compiled(lambda x: (x.sum() + 1,), np.ones(size, np.float32)) == [size + 1]


@pytest.mark.parametrize("number", [300, -1, np.int64(256)])
def test_a_number_beyond_an_integer_dtype_is_not_wrapped_first(number):
    def results(x, n, library):
        return x == n, x < n, x // n, x % n, library.maximum(x, n), library.minimum(x, n)

    x = np.array([0, 44, 255], np.uint8)
    expected = [y.astype(np.uint8) for y in results(x.astype(np.int64), number, np)]
    at_run_time = ms.jit(lambda x, n: results(x, n, ops))(ms.Tensor(x), ms.mutable(int(number)))
    for found in (results(ms.Tensor(x), number, ops), at_run_time):
        assert [y.dtype for y in found] == [ms.bool_] * 2 + [ms.uint8] * 4
        np.testing.assert_array_equal([y.asnumpy() for y in found], expected)


def test_counts_and_comparisons_beyond_an_integer_dtype():
    small, wide = ms.Tensor([0, 1], ms.uint8), ms.Tensor([-1, 5])
    assert (small >> 256).tolist() == [0, 0]
    assert (small**256).tolist() == [0, 1]
    assert (wide == 2**64 - 1).tolist() == [False, False]
    assert (wide.astype(ms.uint64) > -1).tolist() == [True, True]


def test_rounding_to_decimals_keeps_the_other_digits():
    whole = [123456789, 25, 35, -25, -36, 2**60 + 7]
    assert ops.round(ms.Tensor(whole), decimals=-1).tolist() == [round(n, -1) for n in whole]
    large = np.array([1e37, 1.5, 0], np.float32)
    np.testing.assert_array_equal(ops.round(ms.Tensor(large), decimals=3).asnumpy(), large)
