import math
import os
import resource
from pathlib import Path

import numpy as np
import pytest

import sporec as ms
from process.children import in_child
from sporec import nn, ops
from sporec.common.initializer import initializer
from sporec_runtime._native import memory_quota

HUGE = 1 << 40
SIZE = r"\d+ bytes|\d [GTP]i?B"


def line(size=1 << 20):
    return ms.Tensor(np.ones(size, np.float32))


def outer(x):
    return x[:, None] * x[None, :]


@pytest.fixture(autouse=True)
def the_process_goes_on():
    yield
    assert (line(2) + 1).tolist() == [2, 2]


def limit_address_space(more):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (used + more, used + more))


@pytest.mark.parametrize("wrap", [lambda function: function, ms.jit], ids=["eager", "graph"])
@pytest.mark.parametrize(
    "function",
    [
        lambda: outer(line()),
        lambda: ops.sort(outer(line()))[0][0, 0],
        lambda: ops.ones(1 << 56, ms.float64) * 3,
        lambda: ops.arange(HUGE),
        lambda: initializer("zeros", HUGE),
    ],
    ids=["result", "arena", "folded", "range", "initializer"],
)
def test_the_error_names_the_size(function, wrap):
    with pytest.raises(MemoryError, match=SIZE):
        wrap(function)().asnumpy()


@pytest.mark.parametrize("make", [ops.ones, lambda shape: initializer("zeros", shape)])
def test_a_size_beyond_64_bits_is_a_bad_shape(make):
    with pytest.raises(ValueError, match=r"at most 2\*\*56 elements, got the shape"):
        make((HUGE, HUGE))


def test_each_target(target):
    with pytest.raises(MemoryError, match=SIZE):
        ms.jit(outer)(line()).asnumpy()


def test_the_sequences_of_a_loops_gradient():
    def power(x, count):
        for _ in range(count):
            x = x * x
        return x.sum()

    gradient = ms.jit(ms.grad(power))
    with pytest.raises(MemoryError, match=SIZE):
        gradient(line(), ms.Tensor(1 << 20))
    assert (gradient(line(), ms.Tensor(3)).asnumpy() == 8).all()


def test_results_that_are_too_large_only_together():
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8
    function = ms.jit(lambda x: [ops.broadcast_to(x + at, (size,)) for at in range(16)])

    def child():
        limit_address_space(1 << 30)  # so that a failure of this test takes no memory
        with pytest.raises(MemoryError, match=r"cannot allocate \d+ bytes") as caught:
            function(line(1))
        assert int(str(caught.value).split()[2]) >= 16 * 4 * size

    in_child(child)


def test_a_limit_on_the_address_space():
    def child():
        function = ms.jit(outer)
        limit_address_space(1 << 30)
        with pytest.raises(MemoryError, match=SIZE):
            function(line(1 << 15))
        assert function(line(2)).tolist() == [[1, 1]] * 2

    in_child(child)


def test_a_waiting_tensor_that_is_too_large_fails_alone():
    weight = ms.Parameter(line(4))
    huge, doubled = outer(line()), weight * 2
    weight += 1
    assert weight.tolist() == doubled.tolist() == [2] * 4
    with pytest.raises(MemoryError, match=SIZE):
        huge.asnumpy()


def test_training_goes_on_after_a_batch_that_is_too_large(mode):
    class Loss(nn.Cell):
        def __init__(self):
            super().__init__()
            self.weight = ms.Parameter(line(1), "weight")

        def construct(self, x):
            return (ops.sort(outer(x))[0][0, 0] * self.weight).sum()

    loss = Loss()
    step = nn.TrainOneStepCell(loss, nn.SGD(loss.trainable_params(), 0.25))
    step(line(2))
    with pytest.raises(MemoryError, match=SIZE):
        step(line()).item()
    assert step(line(2)).item() == 0.75 and loss.weight.item() == 0.5


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max"}, math.inf),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "8589934592"}, 8 << 30),
        ("4:cpu:/x\n3:memory:/docker/unseen", {"memory/memory.limit_in_bytes": "4096"}, 4096),
    ],
)
def test_a_containers_limit_is_read(control_groups, groups, files, expected):
    assert memory_quota(control_groups(groups, files)) == expected
