"""Ops that wait in one thread do not see another thread's later updates."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sporec as ms
from sporec import ops


def here(function):
    return function()


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    "threads",
    [
        (elsewhere, elsewhere, here),
        (here, here, elsewhere),
        (here, elsewhere, here),
        (elsewhere, elsewhere, elsewhere),
    ],
)
def test_a_waiting_op_keeps_the_value_that_it_read(wrap, threads):
    doubler, adder, trainer = threads
    p = ms.Parameter(np.ones(3, np.float32))
    step = wrap(lambda: ops.assign_add(p, ops.ones(3)))
    doubled = doubler(lambda: p * 2)
    result = adder(lambda: doubled + 1)
    trainer(lambda: (step(), p.asnumpy()))
    assert (result.tolist(), p.tolist()) == ([3] * 3, [2] * 3)
