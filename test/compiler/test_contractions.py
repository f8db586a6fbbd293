"""Matmul and convolution over many shapes, with their gradients, under each vector schedule.

Elements are small integers, so every order of summation gives the same bits.
"""

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import sporec_runtime
from compiler.programs import SCHEDULES, assert_same, compile_function, gradients, run
from sporec_dialects import ops

pytestmark = pytest.mark.parametrize("target", SCHEDULES.values(), ids=SCHEDULES.keys())
quick = settings(
    max_examples=15,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking would compile hundreds of programs
)
sizes = st.sampled_from([1, 2, 5, 6, 8, 13, 16, 17, 32, 49, 64, 70, 130])


def integers(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, shape).astype(np.float32) for shape in shapes]


@quick
@given(batch=st.sampled_from([(), (3,)]), m=sizes, k=sizes, n=sizes, transposed=st.booleans())
@example(batch=(), m=301, k=1100, n=530, transposed=False)  # several cache blocks each way
@example(batch=(), m=1, k=2048, n=1000, transposed=True)
@example(batch=(), m=6, k=20_000, n=25, transposed=False)  # only the depth is worth splitting
def test_matmul(target, batch, m, k, n, transposed):
    stored = (n, k) if transposed else (k, n)
    a, b, bias, dy = integers((*batch, m, k), (*batch, *stored), (n,), (*batch, m, n))
    rank = len(batch)

    def build(a, b, bias, dy):
        rhs = b.transpose(*range(rank), rank + 1, rank) if transposed else b
        y = ops.MatMul(rank, 1)(a, rhs)
        y = ops.Relu()(y + bias.broadcast([rank + 1], y.shape))
        return [y, *gradients(y, dy, a, b, bias)]

    rhs = b.swapaxes(-1, -2) if transposed else b
    y = np.maximum(a @ rhs + bias, 0)
    passed = dy * (y > 0)
    db = passed.swapaxes(-1, -2) @ a if transposed else a.swapaxes(-1, -2) @ passed
    expected = [y, passed @ rhs.swapaxes(-1, -2), db, passed.reshape(-1, n).sum(0)]
    for actual, wanted in zip(run(build, a, b, bias, dy, target=target), expected, strict=True):
        assert_same(actual, wanted)


@st.composite
def convolutions(draw):
    """The geometry of a convolution, and the shapes of its image and filter."""
    rank = draw(st.sampled_from([2, 2, 1, 3]))

    def each_axis(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    taps, strides, dilations = each_axis(1, 3), each_axis(1, 3), each_axis(1, 2)
    low, high, spare = each_axis(0, 2), each_axis(0, 2), each_axis(0, 12 // rank)
    axes = zip(taps, dilations, low, high, spare, strict=True)
    space = [max(1, (t - 1) * d + 1 - lo - hi) + extra for t, d, lo, hi, extra in axes]
    groups = draw(st.sampled_from([1, 1, 2, 3]))
    inputs, outputs = (draw(st.sampled_from([3, 1, 8, 17, 32])) for _ in range(2))
    image = (draw(st.integers(1, 3)), *space, groups * inputs)
    return (strides, dilations, low, high, groups), image, (*taps, inputs, groups * outputs)


def square(batch, size, inputs, outputs, taps, stride, padding, groups=1):
    geometry = ((stride,) * 2, (1, 1), (padding,) * 2, (padding,) * 2, groups)
    return geometry, (batch, size, size, inputs), (taps, taps, inputs // groups, outputs)


@quick
@given(case=convolutions())
@example(case=square(8, 32, 1, 6, taps=5, stride=1, padding=0))  # LeNet's first layer
@example(case=square(1, 45, 3, 64, taps=7, stride=2, padding=3))  # ResNet's stem
@example(case=square(2, 14, 128, 128, taps=3, stride=1, padding=1))
@example(case=square(2, 14, 96, 160, taps=1, stride=2, padding=0))
@example(case=square(2, 9, 24, 24, taps=3, stride=1, padding=1, groups=24))  # depthwise
@example(case=square(2, 10, 3, 8, taps=9, stride=1, padding=0))  # fewer windows than taps
@example(case=(((2,), (3,), (1,), (0,), 1), (2, 22, 3), (7, 3, 8)))  # those, far apart
def test_convolution(target, case):
    geometry, image, filter_ = case
    conv = ops.Conv(*geometry)
    x, w = integers(image, filter_)
    y = conv.run(x, w)
    (dy,) = integers(y.shape)

    def build(x, w, dy):
        y = conv(x, w)
        return [y, *gradients(y, dy, x, w)]

    dx = ops.ConvInputGrad(*geometry, image).run(dy, w)
    dw = ops.ConvFilterGrad(*geometry, filter_).run(x, dy)
    for actual, wanted in zip(run(build, x, w, dy, target=target), (y, dx, dw), strict=True):
        assert_same(actual, wanted)


def test_packed_weights_follow_their_key(target):
    x, first, second = integers((9, 70), (50, 70), (50, 70))
    compiled = compile_function(
        lambda x, w: [ops.MatMul(0, 1)(x, w.transpose(1, 0))],
        [x, first],
        target,
        parameters={1: "weight"},
    )
    program = sporec_runtime.Program(compiled.plan)
    for key, w in (("first", first), ("first", first), ("second", second)):
        assert_same(*program.run([x, w], key), x @ w.T)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_matmul_of_narrow_integers_wraps_in_its_own_dtype(target, dtype):
    rng, op = np.random.default_rng(0), ops.MatMul(0, 1)
    a, b = (rng.integers(-300, 300, shape).astype(dtype) for shape in ((9, 32), (32, 20)))
    for parameters in ({}, {1: "weight"}):
        compiled = compile_function(lambda *xs: [op(*xs)], [a, b], target, parameters=parameters)
        assert_same(*sporec_runtime.Program(compiled.plan).run([a, b]), a @ b)
