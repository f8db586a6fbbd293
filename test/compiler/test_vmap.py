"""Vmap against a loop over the examples, alone and nested with the derivatives."""

import itertools

import numpy as np
import pytest

from compiler.control_flow import PROGRAMS, WS, XS, W, X, growing, rotating, two_loops
from compiler.programs import unfolded
from compiler.test_ops import ROWS
from compiler.transforming import (
    assert_near,
    body_of,
    branch,
    callable_of,
    constant,
    count_of,
    grad,
    in_context,
    jvp,
    loop,
    lowered,
    one_by_one,
    printed,
    shown,
    slope,
    slopes,
    value_of,
    vmap,
)
from sporec_dialects import IRError, Literal, ops
from sporec_dialects.tensors import F64, I32

context = pytest.fixture(autouse=True)(in_context)


def subsets(count):
    return [each for n in range(count) for each in itertools.combinations(range(count), n + 1)]


def check_mapped(f, positions, size=3):
    arrays = [XS[:size] if 0 in positions else X, WS[:size] if 1 in positions else W]
    expected = one_by_one(callable_of(f, X, W), arrays, positions)
    assert_near(value_of(vmap(f, *positions), *arrays), expected)


@pytest.mark.parametrize("row", [row for row in ROWS if row.shapes], ids=str)
def test_each_op(row):
    dtype = F64 if F64 in row.dtypes else row.dtypes[-1]
    op, example = row.op_for(dtype), row.inputs(dtype)
    rng = np.random.default_rng(2)
    for positions, size in itertools.product(subsets(len(example)), (1, 3)):
        arrays = list(example)
        for at in positions:
            shuffled = [rng.permutation(example[at].ravel()) for _ in range(size)]
            arrays[at] = np.reshape(shuffled, (size, *example[at].shape))
        build = vmap(lambda *operands: unfolded(op, *operands)[0], *positions)
        actual, expected = value_of(build, *arrays), one_by_one(op.run, arrays, positions)
        assert actual.dtype == expected.dtype
        assert_near(actual.astype(F64), expected.astype(F64))
        function = lowered(build, *arrays)
        if isinstance(op, ops.IntegerConv | ops.PadCodes) and len(example) - 1 in positions:
            assert count_of(ops.Scan, function) == 1  # each example has a fill of its own
            continue
        assert not count_of(ops.Scan, function)
        if isinstance(op, ops.MatMul | ops.Conv | ops.ConvInputGrad | ops.ConvFilterGrad):
            assert (count_of(type(op), function), count_of(ops.Broadcast, function)) == (1, 0)


@pytest.mark.parametrize("transform", [lambda f: f, grad, jvp], ids=["plain", "grad", "jvp"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_control_flow(program, transform):
    for positions in subsets(2):
        check_mapped(transform(program), positions)


@pytest.mark.parametrize("program", PROGRAMS)
def test_derivatives_of_a_mapped_program(program):
    mapped, arrays = vmap(program), (XS, W)
    plain = callable_of(mapped, *arrays)
    for at in (0, 1):
        assert_near(value_of(grad(mapped, at), *arrays), slopes(plain, arrays, at))
    assert_near(value_of(jvp(mapped, 1), *arrays), slope(plain, arrays, 1, 1))


@pytest.mark.parametrize("program", [growing, rotating])
@pytest.mark.parametrize(
    "order", list(itertools.product(["grad", "jvp", "vmap"], repeat=3)), ids="-".join
)
def test_every_nesting(order, program):
    """The outermost transform against its definition. Inner maps are over x."""
    transforms = {"grad": grad, "jvp": lambda f: jvp(f, 1), "vmap": vmap}
    f, x = program, X
    for name in order:
        inner, example = f, x
        f, x = transforms[name](f), np.stack([x, x * 0.4 + 1]) if name == "vmap" else x
    plain = callable_of(inner, example, W)
    expected = {
        "grad": lambda: slopes(plain, (x, W), 0),
        "jvp": lambda: slope(plain, (x, W), 1, 1),
        "vmap": lambda: one_by_one(plain, (x, W), [0]),
    }[order[-1]]()
    assert_near(value_of(f, x, W), expected)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_jacobian(program, mode):
    def build(x, w):
        x = ops.Watch()(x)
        y, unit = program(x, w), ops.Example()(ops.Constant(Literal.of(np.eye(2)))())
        derivative = (
            ops.Grad(1).results(y, unit, x) if mode == "reverse" else ops.Jvp(1).results(y, x, unit)
        )
        return ops.Vmap(1, 2).results(*derivative, unit)[0], y

    plain = callable_of(program, X, W)
    columns = np.stack([slope(plain, (X, W), 0, unit) for unit in np.eye(2)])
    assert_near(value_of(build, X, W), columns.T if mode == "reverse" else columns)


def test_a_shared_record_beside_counts_that_differ():
    def f(x, w):
        w = ops.Watch()(w)
        y = two_loops(x, w)
        return ops.Grad(1).results(y, x, w)[0]

    check_mapped(f, [0])
    check_mapped(grad(f, 1), [0])


def test_a_shared_condition_keeps_one_loop():
    function = lowered(vmap(rotating), XS, W)
    assert (count_of(ops.While, function), count_of(ops.Scan, function)) == (1, 0)


def test_few_examples():
    check_mapped(grad(growing), [0], size=1)
    assert value_of(vmap(grad(growing)), XS[:0], W).shape == (0, 2)
    assert_near(value_of(grad(vmap(growing), 1), XS[:0], W), np.zeros(2))


def test_an_output_that_is_the_same_for_all():
    assert_near(value_of(vmap(lambda x, w: w), XS, W), np.stack([W] * 3))


def test_an_untaken_branch_neither_raises_nor_prints():
    def read(i, table):
        return [ops.Gather()(table, ops.InRange(2, "read")(i))]

    def guarded(i, table):
        return branch(i < 2, read, lambda i, table: [constant(-1, F64)], i, table)[0]

    def showing(i):
        return branch(i < 2, lambda t, i: [shown(t, i)], lambda t, i: [t], constant(0, I32), i)[0]

    indices = np.array([1, 7, 0])
    assert value_of(vmap(guarded), indices, W).tolist() == [W[1], -1, W[0]]
    assert printed(vmap(showing), indices) == [1, 0]


def test_a_print_of_a_shared_value_happens_once():
    def f(x):
        def step(i, token, x):
            return [i + 1, shown(token, i), x * 2]

        _, token, y = loop(lambda i, *_: i < 2, step, [constant(0), constant(0, I32), x])
        return y + token.cast(F64)

    assert printed(vmap(f), X) == [0, 1]


def test_a_custom_gradient_sums_for_a_shared_input():
    def f(x, w):
        backward = body_of(lambda x, w, y, dy: [dy * 7, dy * x * x], [x, w, x, x])
        return ops.CustomGradient(backward, 2, 1).results(x, w, x * w)[0]

    assert_near(value_of(grad(vmap(f)), XS, W), np.full(XS.shape, 7.0))
    assert_near(value_of(grad(vmap(f), 1), XS, W), (XS * XS).sum(0))


def test_misplaced_examples():
    with pytest.raises(IRError, match="used outside its"):
        lowered(ops.Example(), XS)
    with pytest.raises(IRError, match="of 2 elements"):
        lowered(lambda x: ops.Vmap(1, 2).results(x, ops.Example()(x)), XS)
