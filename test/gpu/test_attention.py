"""Attention in half precision, which streams its keys, against numpy in float64."""

import numpy as np
import pytest

import sporec as ms
from sporec import ops
from sporec_dialects.tensors import BF16, F16
from sporec_runtime import _simulator

pytestmark = pytest.mark.usefixtures("gpu")


def inputs(queries, keys, depth, width, dtype=F16):
    rng = np.random.default_rng(0)
    shapes = (2, queries, depth), (2, keys, depth), (2, keys, width)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def weights(q, k, mask):
    return ops.softmax(ops.matmul(q, k.swapaxes(1, 2)) * 0.25 + mask)


def attention(q, k, v, mask):
    return ops.matmul(weights(q, k, mask), v)


def check(actual, q, k, v, mask):
    step = 2.0 ** (-7 if q.dtype == BF16 else -10)
    q, k, v, mask = (x.astype(np.float64) for x in (q, k, v, mask))
    with np.errstate(invalid="ignore"):
        scores = np.exp((scores := q @ k.swapaxes(1, 2) / 4 + mask) - scores.max(2, keepdims=True))
    expected = scores / scores.sum(2, keepdims=True) @ v
    # Each score is rounded to half precision, as it would be if it were stored.
    np.testing.assert_allclose(actual.asnumpy().astype(np.float64), expected, atol=10 * step)


@pytest.mark.parametrize("sizes", [(70, 200, 64, 64, F16), (17, 131, 20, 12, BF16)], ids=str)
def test_it_is_one_kernel_that_stores_no_scores(sizes):
    given = inputs(*sizes)
    # Some rows see no key in the first tiles, and the last sees none at all.
    is_seen = np.arange(sizes[1]) >= np.linspace(0, sizes[1], sizes[0])[:, None]
    given.append(np.where(is_seen, 0, -np.inf).astype(sizes[-1]))
    exe = ms.compile(attention, *given)
    assert (exe.ir("fused").count("call @"), exe._compiled.plan.arena_bytes) == (1, 0)
    with _simulator.counting() as counts:
        check(exe(*given), *given)
    assert counts.main_loop.accesses
    assert not counts.main_loop.conflicts


def test_weights_that_something_else_reads_are_stored():
    given = [*inputs(20, 40, 16, 16), np.zeros(40, F16)]
    exe = ms.compile(lambda q, k, v, m: (ops.matmul(w := weights(q, k, m), v), w), *given)
    assert "softmax_matmul" not in exe.ir("fused")
    check(exe(*given)[0], *given)


def test_heads_of_no_elements_give_the_mean_of_the_values():
    given = [*inputs(20, 40, 0, 16), np.zeros(40, F16)]
    check(ms.compile(attention, *given)(*given), *given)


def test_a_chain_of_ops_that_is_too_long_for_one_kernel():
    def lengthy(q, k, v, mask):
        scores = ops.matmul(q, k.swapaxes(1, 2)) * 0.25 + mask
        for at in range(50):
            scores = ops.maximum(scores, -100.0 - at)
        return ops.matmul(ops.softmax(scores), v)

    exe = ms.compile(lengthy, *(given := [*inputs(20, 40, 16, 16), np.zeros(40, F16)]))
    assert "softmax_matmul" in exe.ir("fused")
    check(exe(*given), *given)
