import gc
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sporec as ms
from sporec import nn, ops

THREADS = 4


def race(work):
    """All threads begin at once, and take short turns."""
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()
    before = gc.isenabled(), sys.getrecursionlimit(), list(warnings.filters)
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda number: (barrier.wait(), work(number)), range(THREADS)))
    finally:
        sys.setswitchinterval(interval)
    assert (gc.isenabled(), sys.getrecursionlimit(), list(warnings.filters)) == before


@pytest.mark.parametrize("kind", ["jit", "executable", "gradient"])
def test_one_function_with_a_loop(kind):
    def function(x):
        while x.sum() < 100:
            x = x * 2
        return x.sum()

    shared = {
        "jit": lambda: ms.jit(function),
        "executable": lambda: ms.compile(function, ms.Tensor(np.ones(4, np.float32))),
        "gradient": lambda: ms.grad(ms.jit(function)),
    }[kind]()

    def work(number):
        x = ms.Tensor(np.full(4, 2.0**number, np.float32))
        for _ in range(20):
            assert (shared(x).asnumpy() == (32 >> number if kind == "gradient" else 128)).all()

    race(work)


def test_one_cell_with_a_shape_for_each_thread(mode):
    net = nn.SequentialCell([nn.Dense(40, 40), nn.ReLU()])

    def work(number):
        generator = np.random.default_rng(number)
        for _ in range(20):
            x = generator.standard_normal((1 + number, 40), np.float32)
            result = net(ms.Tensor(x)).asnumpy()
            expected = np.maximum(x @ net[0].weight.asnumpy().T + net[0].bias.asnumpy(), 0)
            np.testing.assert_allclose(result, expected, atol=1e-5)

    race(work)


def test_no_update_of_a_graph_is_lost():
    count = ms.Parameter(np.zeros(4096, np.float32))
    before, add = ms.Tensor(count), ms.jit(lambda x: ops.assign_add(count, x).sum())
    one = ms.Tensor(np.ones(4096, np.float32))
    race(lambda _: [add(one) for _ in range(100)])
    assert (count.asnumpy() == 100 * THREADS).all() and not before.asnumpy().any()
