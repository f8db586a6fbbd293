import itertools

import numpy as np
import pytest

import sporec as ms
from contexts import context

_sizes = itertools.count(3001)


@pytest.fixture
def compile_anew():
    """Compiles and checks two kernels that no other test has, in this process or a forked one."""

    def check(offset=0):
        x = np.ones(next(_sizes) + 1000 * offset, np.float32)
        squares, total = ms.jit(lambda x: (x * x + 1, x.sum()))(ms.Tensor(x))
        assert (squares.asnumpy() == 2).all() and total.item() == x.size

    return check


@pytest.fixture(params=["CPU", "GPU", "Ascend"])
def target(request, monkeypatch):
    monkeypatch.setenv("SPOREC_SIMULATE", "1")
    with context(device_target=request.param):
        yield request.param
