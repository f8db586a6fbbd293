"""Gathers, scatters and range checks: fused, split over threads, differentiated and mapped."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from compiler.programs import HOST, assert_same, gradients, run, run_op, unfolded
from compiler.transforming import value_of
from sporec_dialects import Function, Literal, TensorType, Value, new_context, ops
from sporec_dialects.mlir import ir
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import BF16, F32, I64
from sporec_passes.kernel import Kernel

LOWEST, HIGHEST = np.iinfo(I64).min, np.iinfo(I64).max
WILD = np.array([1, LOWEST, HIGHEST, -1, 3, 2**32, 2**61 + 1, 0, -(2**40), 2, 1])


@pytest.fixture
def _context():
    with new_context(), ir.Location.unknown():
        yield


TINY = 2.0**-100  # its square underflows


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=F32).reshape(shape)


@pytest.mark.parametrize("row", [(), (19,)], ids=["elements", "rows"])
def test_wild_indices_touch_nothing(row):
    def build(x, indices, updates):
        return [ops.Gather()(x, indices), ops.Scatter("sum")(x, indices, updates)]

    x, updates = counting(3, *row), counting(len(WILD), *row)
    rows, table = np.zeros_like(updates), x.copy()
    for at, index in enumerate(WILD):
        if 0 <= index < 3:
            rows[at] = x[index]
            table[index] += updates[at]
    for actual, expected in zip(run(build, x, WILD, updates), (rows, table), strict=True):
        assert_same(actual, expected)


def test_empty_tables_and_indices():
    assert_same(run_op(ops.Gather(), np.empty((0, 3), F32), WILD), np.zeros((len(WILD), 3), F32))
    assert_same(run_op(ops.Gather(), counting(2, 3), WILD[:0]), np.empty((0, 3), F32))
    unchanged = run_op(ops.Scatter("set"), counting(2, 3), WILD[:0], np.empty((0, 3), F32))
    assert_same(unchanged, counting(2, 3))


def test_gathers_fuse_with_views_guards_and_each_other():
    def build(x, i):
        gather = ops.Gather()
        return [
            pad(gather(x, i), (2, 3), (1, 9)),
            gather(pad(x, (1, 2), (1, 0)).transpose(1, 0), i),
            gather(x.reshape(57), gather(i, i)) * 2,
            pad(gather(x.reshape(57), i), (9,), (20,)),
            gather(x, i).sum([0]),
            ops.MatMul(0, 1)(gather(x, i), x.transpose(1, 0)),
        ]

    x, take = counting(3, 19), ops.Gather().run
    expected = [
        np.pad(take(x, WILD), ((2, 1), (3, 9))),
        take(np.pad(x, ((1, 1), (2, 0))).T, WILD),
        take(x.ravel(), take(WILD, WILD)) * 2,
        np.pad(take(x.ravel(), WILD), (9, 20)),
        take(x, WILD).sum(0),
        take(x, WILD) @ x.T,
    ]
    for actual, wanted in zip(run(build, x, WILD), expected, strict=True):
        assert_same(actual, wanted)


@pytest.mark.usefixtures("_context")
def test_a_kernel_never_overwrites_what_it_gathers_from():
    x, indices = (Value(TensorType((9,), I64)) for _ in range(2))
    kernel = Kernel(Function("kernel", [x, indices], [ops.Gather()(x, indices) + x]))
    assert not kernel.may_overwrite(0, 0)
    assert kernel.may_overwrite(1, 0)


@pytest.mark.parametrize("threads", [1, 3, 16])
@pytest.mark.parametrize(("batch", "row"), [((), (2503,)), ((5,), (3, 11)), ((37,), ())], ids=str)
def test_updates_apply_in_order_on_any_number_of_threads(threads, batch, row):
    rng, op = np.random.default_rng(0), ops.Scatter("sum", len(batch))
    x, updates = (rng.standard_normal((*batch, n, *row), F32) for n in (7, 900))
    indices = rng.integers(0, 7, (*batch, 900))
    actual = run_op(op, x, indices, updates, target=replace(HOST, threads=threads))
    assert_same(actual, op.run(x, indices, updates))


@pytest.mark.parametrize("kind", ["max", "min"])
def test_nan_survives_a_scatter(kind):
    x, updates = counting(3, 19), counting(4, 19)
    x[0] = updates[1] = np.nan
    actual = run_op(ops.Scatter(kind), x, np.array([0, 1, 1, 2]), updates)
    assert np.isnan(actual).all(1).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("kind", "x", "updates", "dx", "dupdates"),
    [
        ("set", [1, 2, 3], [4, 5, 6, 7], [0, 0, 1], [0, 0, 1, 1]),
        ("max", [5, 2, np.nan], [5, 1, 2, 5], [1 / 3, 1 / 2, 1], [1 / 3, 0, 1 / 2, 1 / 3]),
        ("min", [5, 2, 3], [4, 1, 1, 6], [0, 0, 1], [1, 1 / 2, 1 / 2, 0]),
        ("prod", [2, 3, 4], [0, 0, 0, 5], [0, 0, 1], [10, 0, 0, 0]),
        ("prod", [0, 3, 4], [2, 4, 0, 5], [10, 0, 1], [0, 0, 12, 0]),
        ("prod", [2, 3, 4], [np.inf, 1, 2, 5], [np.inf, 2, 1], [10, 6, 3, np.inf]),
        ("prod", [TINY, 3, 4], [TINY, 1, 2, 1], [TINY, 2, 1], [TINY, 6, 3, 0]),
    ],
)
def test_gradients_at_repeats_ties_and_zeros(kind, x, updates, dx, dupdates):
    def build(x, indices, updates):
        y = ops.Scatter(kind)(x, indices, updates)
        return gradients(y, y.like(1), x, updates)

    results = run(build, np.array(x, F32), np.array([0, 1, 1, 0]), np.array(updates, F32))
    for actual, expected in zip(results, (dx, dupdates), strict=True):
        assert_same(actual, np.array(expected, F32))


def test_a_product_of_two_zeros_has_a_second_derivative():
    def build(x, indices, updates):
        y = ops.Scatter("prod")(x, indices, updates)
        (slope,) = gradients(y, y.like(1), updates)
        return gradients(slope, slope.like(1), updates)

    actual = run(build, np.array([3], F32), np.zeros(2, I64), np.zeros(2, F32))
    assert_same(*actual, np.array([3, 3], F32))


def test_the_interpreter_rounds_each_update_as_kernels_do():
    arrays = [np.zeros(1, BF16), np.zeros(300, I64), np.ones(300, BF16)]
    with new_context(), ir.Location.unknown():
        interpreted = value_of(ops.Scatter("sum"), *arrays)
    assert_same(interpreted, run_op(ops.Scatter("sum"), *arrays))


def test_the_gradient_of_a_half_precision_gather_accumulates_in_f32():
    def build(x, indices):
        y = ops.Gather()(x, indices)
        return gradients(y, y.like(1), x)

    assert_same(*run(build, np.ones(2, BF16), np.zeros(1024, I64)), np.array([1024, 0], BF16))


@pytest.mark.parametrize(
    "op", [ops.Gather(), ops.Gather(1), ops.Scatter("set", 1)], ids=["gather", "batched", "scatter"]
)
def test_a_mapped_op_is_the_op_on_each_example(op):
    rng = np.random.default_rng(0)
    stacks = [counting(4, 2, 3, 5), rng.integers(0, 3, (4, 2, 6)), -counting(4, 2, 6, 5)][
        : op.arity
    ]
    choices = [
        mapped for mapped in itertools.product([False, True], repeat=op.arity) if any(mapped)
    ]

    def picked(mapped, whole, single):
        return [
            x if is_mapped else y for is_mapped, x, y in zip(mapped, whole, single, strict=True)
        ]

    def build(*values):
        whole, single = values[: op.arity], values[op.arity :]
        return [op.batched(4, picked(mapped, whole, single), mapped)[0] for mapped in choices]

    firsts = [x[0] for x in stacks]
    for mapped, actual in zip(choices, run(build, *stacks, *firsts), strict=True):
        examples = [picked(mapped, each, firsts) for each in zip(*stacks, strict=True)]
        assert_same(actual, np.stack([op.run(*example) for example in examples]))


@pytest.mark.parametrize("bad", [3, -4, LOWEST, HIGHEST])
def test_an_index_out_of_range_raises(bad):
    op, indices = ops.InRange(3, "take"), np.resize([-3, 2, 0], 67)
    indices[40] = bad
    message = f"take: index {bad} is out of bounds for an axis of size 3"
    with pytest.raises(IndexError, match=message):
        op.run(indices)
    with pytest.raises(IndexError, match=message):
        run(lambda x, i: [ops.Gather()(x, op(i))], counting(3), indices)


def test_every_index_into_an_empty_axis_raises():
    def build(x, index):
        return [ops.Gather()(x, ops.InRange(0, "take")(index))]

    with pytest.raises(IndexError, match="index 0 is out of bounds for an axis of size 0"):
        run(build, np.empty((0, 2), F32), np.array(0))


def test_a_constant_out_of_range_raises_only_when_it_is_reached():
    def taking(index):
        x = Value(TensorType((3,), F32))
        checked = unfolded(ops.InRange(3, "take"), ops.Constant(Literal.splat(index, I64))())
        return Function("body", [x], [ops.Gather()(x, *checked)])

    def build(condition, x):
        return ops.If(taking(-1), taking(7)).results(condition, x)

    assert run(build, np.array(True), counting(3)) == [3]
    with pytest.raises(IndexError, match="index 7"):
        run(build, np.array(False), counting(3))


@pytest.mark.usefixtures("_context")
def test_constants_in_range_need_no_check():
    indices = ops.Constant(Literal.of(np.arange(-500, 500)))()
    assert_same(ops.InRange(500, "take")(indices).literal.array(), np.arange(1000) % 500)
