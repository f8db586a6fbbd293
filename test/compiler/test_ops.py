"""Each op, compiled, against its numpy meaning; and its gradient against finite differences."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

from compiler.programs import assert_same, gradients, run, unfolded
from sporec_dialects import Literal, Op, ops
from sporec_dialects.op import REGISTRY
from sporec_dialects.tensors import BF16, BOOL, F16, F32, F64, I32, I64

I8, U8, U64 = np.dtype("int8"), np.dtype("uint8"), np.dtype("uint64")
FLOATS = (F16, BF16, F32, F64)
INTEGERS = (I8, U8, I32, I64)
NUMBERS = (*FLOATS, *INTEGERS)
BITS = (BOOL, *INTEGERS)
WIDTHS = (BOOL, U8, BF16, F32, F64, I64)  # for ops that only move elements
EVERY = (BOOL, *NUMBERS)
EVERY_INTEGER = tuple(
    np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)
)

SHAPE = (3, 37)  # more than one vector, and no multiple of any
MIXER = Literal.of(np.array([[1, 0, -1], [-0.5, -2, 0], [0, 0, 0], [0, 3, 1]], np.float32))
ONE, TWO = (SHAPE,), (SHAPE, SHAPE)


@dataclass(frozen=True)
class Row:
    op: Op | Callable[[np.dtype], Op]
    """The op, or a function from the dtype to it."""
    shapes: tuple = ONE
    dtypes: tuple = NUMBERS
    note: str = ""
    interval: tuple = (-3, 3)
    """Where floats are drawn from."""
    ulps: int = 0
    """The error allowed in f32 and f64. Half precision is rounded from f32, and so gets one."""
    accumulates: bool = False
    """Terms may cancel, so the error is relative to the largest result."""
    differentiable: bool = True
    floats: tuple = ()
    """The other operands are f32, and lie near these."""

    def op_for(self, dtype):
        return self.op if isinstance(self.op, Op) else self.op(dtype)

    def __str__(self):
        return "-".join(filter(None, (self.op_for(F32).name.removeprefix("ms."), self.note)))

    def inputs(self, dtype):
        rng = np.random.default_rng(0)
        arrays = [sample(rng, shape, dtype, self.interval) for shape in self.shapes]
        for at, near in enumerate(self.floats, 1):
            arrays[at] = sample(rng, self.shapes[at], F32, sorted((0.9 * near, 1.1 * near)))
        if isinstance(self.op, ops.Select | ops.OnlyIf):
            arrays[0] = sample(rng, self.shapes[0], BOOL, self.interval)
        if isinstance(self.op, ops.Compare):
            arrays[1][0] = arrays[0][0]
        if isinstance(self.op, ops.Gather | ops.Scatter):  # with repeats, and some out of range
            arrays[1] = rng.integers(-1, self.shapes[0][self.op.batch] + 1, self.shapes[1])
        if isinstance(self.op, ops.RangeSum):  # some empty, and some beyond either end
            arrays[1:] = rng.integers(-2, self.shapes[0][0] + 3, (2, *self.shapes[1]))
        return arrays


def sample(rng, shape, dtype, interval):
    if dtype == BOOL:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in FLOATS:
        return np.asarray(rng.uniform(*interval, shape)).astype(dtype)
    return np.asarray(rng.integers(-9, 10, shape)).astype(dtype)


def function(op, ulps=4, **options):
    return Row(op, ONE, FLOATS, ulps=ulps, **options)


def summing(op, shapes, note="", dtypes=(F16, BF16, F32, F64, I8, I32)):
    return Row(op, shapes, dtypes, note, ulps=8, accumulates=True)


def counting(dtype):
    return ops.Constant(Literal.of((np.arange(35).reshape(5, 7) % 3).astype(dtype)))


PLAIN = ((1, 1), (1, 1), (1, 1), (1, 1), 1)  # strides, dilations, low, high, groups
SPARSE = ((2, 1), (1, 2), (1, 0), (0, 2), 2)
X, W, Y = (2, 5, 6, 4), (3, 3, 4, 5), (2, 5, 6, 5)
SPARSE_W, SPARSE_Y = (3, 2, 2, 6), (2, 2, 6, 6)
BOX = (4, 5, 19)
SCATTERS = ("set", "sum", "prod", "max", "min")

ROWS = [
    Row(ops.Add(), TWO),
    Row(ops.Sub(), TWO),
    Row(ops.Neg()),
    Row(ops.Mul(), TWO),
    Row(ops.Div(), TWO, FLOATS, interval=(0.5, 3)),
    # Near a divisor of zero these jump too often for finite differences.
    Row(ops.FloorDiv(), TWO, (*FLOATS, *EVERY_INTEGER), differentiable=False),
    Row(ops.Mod(), TWO, (*FLOATS, *EVERY_INTEGER), differentiable=False),
    Row(ops.FloorDiv(), TWO, (F64,), "positive", interval=(0.5, 3)),
    Row(ops.Mod(), TWO, (F64,), "positive", interval=(0.5, 3)),
    Row(ops.Pow(), TWO, interval=(0.5, 3), ulps=4),
    Row(ops.Maximum(), TWO, EVERY),
    Row(ops.Minimum(), TWO, EVERY),
    Row(ops.Relu()),
    Row(ops.Abs()),
    function(ops.Floor(), ulps=0),
    function(ops.Sqrt(), ulps=0, interval=(0.1, 9)),
    function(ops.Exp()),
    function(ops.Expm1()),
    function(ops.Log(), interval=(0.1, 9)),
    function(ops.Log1p(), interval=(-0.9, 3)),
    function(ops.Sigmoid()),
    function(ops.Tanh()),
    function(ops.Erf()),
    function(ops.Erfc()),
    function(ops.Sin(), interval=(-9, 9)),
    function(ops.Cos(), interval=(-9, 9)),
    Row(ops.Atan2(), TWO, FLOATS, ulps=4),
    function(ops.Lgamma(), ulps=8, accumulates=True),
    *(function(ops.Polygamma(n), note=str(n), interval=(0.5, 9), accumulates=True) for n in (0, 3)),
    function(ops.Polygamma(1), note="negative", interval=(-2.9, -2.1)),
    *(
        Row(ops.Compare(predicate), TWO, (BOOL, U8, I32, F16, F32), predicate, differentiable=False)
        for predicate in ("eq", "ne", "lt", "le")
    ),
    Row(ops.Select(), (SHAPE,) * 3, WIDTHS),
    Row(ops.And(), TWO, BITS),
    Row(ops.Or(), TWO, BITS),
    Row(ops.Xor(), TWO, BITS),
    Row(ops.ShiftLeft(), TWO, EVERY_INTEGER),
    Row(ops.ShiftRight(), TWO, EVERY_INTEGER),
    Row(lambda t: ops.Bitcast(np.dtype(f"u{t.itemsize}")), note="bits", differentiable=False),
    Row(lambda t: ops.Bitcast(BF16), ONE, (F16,), "half"),
    *(
        Row(ops.Cast(to), ONE, (BOOL, U8, I32, BF16, F32, F64), to.name, differentiable=to == F64)
        for to in (BOOL, I8, U64, I32, F16, BF16, F32, F64)
    ),
    Row(ops.StopGradient(), ONE, (F32, I32), differentiable=False),
    Row(ops.Watch(), ONE, (F32, F64)),
    Row(ops.WatchRows(), ONE, (F32, F64)),
    Row(ops.Reassigned(), TWO, (F32, I32), differentiable=False),
    Row(ops.OnlyIf(), ((), SHAPE), (F32, F64)),
    Row(ops.Afresh(), ONE, (BOOL, F64)),
    Row(ops.Materialize(), ONE, (BOOL, F64)),
    Row(ops.Mix(0, MIXER), ONE, (F32, F64), ulps=4, accumulates=True),
    Row(ops.Mix(1, MIXER), ((70, 3, 9),), (F32, F64), "unrolled", ulps=4, accumulates=True),
    Row(counting, (), WIDTHS),
    Row(lambda dtype: ops.Constant(Literal.splat(1, dtype, SHAPE)), (), WIDTHS, "splat"),
    Row(lambda dtype: ops.Iota(0, SHAPE, dtype), (), (U8, I64, F32), "rows"),
    Row(lambda dtype: ops.Iota(1, SHAPE, dtype), (), NUMBERS, "columns"),
    Row(ops.Reshape((19, 2, 10)), (BOX,), WIDTHS),
    Row(ops.Transpose((2, 0, 1)), (BOX,), WIDTHS),
    Row(ops.Broadcast((0, 2), BOX), ((4, 1),), WIDTHS, "columns"),
    Row(ops.Broadcast((2,), BOX), ((19,),), WIDTHS, "rows"),
    Row(ops.Slice((1, 2), (1, 1), (2, 33)), ONE, WIDTHS),
    Row(ops.Slice((2, 36), (-1, -2), (3, 18)), ONE, WIDTHS, "reversed"),
    Row(lambda t: ops.Pad((1, 2), (0, 3), (0, 0), Literal.splat(1, t)), ONE, WIDTHS),
    Row(lambda t: ops.Pad((0, 1), (2, 0), (1, 2), Literal.splat(1, t)), ONE, WIDTHS, "gaps"),
    Row(ops.Concat(0), (SHAPE, (1, 37)), WIDTHS, "rows"),
    Row(ops.Concat(1), (SHAPE, (3, 0), (3, 2), (3, 17)), WIDTHS, "columns"),
    summing(ops.Reduce("sum", (2,)), (BOX,), "sum-inner"),
    summing(ops.Reduce("sum", (0,)), (BOX,), "sum-outer"),
    summing(ops.Reduce("sum", (0, 2)), (BOX,), "sum-both"),
    Row(ops.Reduce("prod", (1,)), (BOX,), note="prod", interval=(0.5, 2), ulps=4),
    Row(ops.Reduce("max", (2,)), (BOX,), EVERY, "max"),
    Row(ops.Reduce("min", (0, 1)), (BOX,), EVERY, "min"),
    summing(ops.Cumulative(2, False, "sum"), (BOX,), "sum"),
    summing(ops.Cumulative(0, True, "sum"), ((37,),), "sum-reversed"),
    Row(ops.Cumulative(1, False, "prod"), (BOX,), note="prod"),
    Row(ops.Cumulative(0, True, "prod"), ONE, (F64,), "prod-reversed"),
    Row(ops.Cumulative(1, False, "max"), (BOX,), EVERY, "max"),
    Row(ops.Cumulative(1, True, "min"), ONE, (BOOL, I8, F64), "min-reversed"),
    summing(ops.Recurrence(0, False), TWO, dtypes=FLOATS),
    summing(ops.Recurrence(1, True), ((3, 5),) * 2, "reversed", (F64,)),
    Row(ops.ArgSort(1, False, 37), ONE, EVERY, differentiable=False),
    Row(ops.ArgSort(1, True, 2), (BOX,), EVERY, "largest", differentiable=False),
    Row(ops.MergeOrder(1, True, 37, 1), ONE, EVERY, differentiable=False),
    Row(ops.RandomBits(), TWO, (U64,)),
    summing(ops.Variance((0, 1)), (BOX,), dtypes=FLOATS),
    summing(ops.MatMul(0, 1), ((7, 13), (13, 19))),
    summing(ops.MatMul(1, 2), ((2, 3, 2, 4, 3), (2, 4, 3, 5)), "batched"),
    summing(ops.MatMul(0, 1), ((37,), (37,)), "vectors", (F32, F64)),
    summing(ops.MatMul(0, 0), ((5,), (19,)), "outer", (F32, F64)),
    summing(ops.Conv(*PLAIN), (X, W)),
    summing(ops.Conv(*SPARSE), (X, SPARSE_W), "sparse", (F32, F64)),
    summing(ops.ConvInputGrad(*PLAIN, X), (Y, W)),
    summing(ops.ConvInputGrad(*SPARSE, X), (SPARSE_Y, SPARSE_W), "sparse", (F32, F64)),
    summing(ops.ConvInputGrad(*SPARSE[:4], 4, X), ((2, 2, 6, 4), (3, 2, 1, 4)), "depthwise"),
    summing(ops.ConvFilterGrad(*PLAIN, W), (X, Y)),
    summing(ops.ConvFilterGrad(*SPARSE, SPARSE_W), (X, SPARSE_Y), "sparse", (F32, F64)),
    Row(ops.Windows((3, 2), (2, 1), (1, 2)), (X,), WIDTHS),
    summing(ops.OverlapAdd((3, 2), (2, 1), (1, 2), X), ((2, 2, 4, 3, 2, 4),)),
    Row(ops.MaxPool((2, 2), (1, 1), (1, 1), (1, 1), (3, 3)), (X,)),
    Row(ops.MaxPool((1, 2), (2, 1), (0, 0), (0, 0), (2, 2)), (X,), (F32, F64), "dilated"),
    Row(ops.RangeSum(), ((6, 37), (9,), (9,)), NUMBERS, "rows", differentiable=False),
    Row(ops.RangeSum(), ((6,), (37,), (37,)), (F16, F32, I64), "elements", differentiable=False),
    Row(ops.Gather(), (SHAPE, (2, 5)), EVERY, "rows"),
    Row(ops.Gather(), ((11,), SHAPE), EVERY, "elements"),
    Row(ops.Gather(), (BOX, ()), (F64,), "one"),
    Row(ops.Gather(1), (BOX, (4, 7)), (U8, F64), "batched-rows"),
    Row(ops.Gather(2), (BOX, (4, 5, 9)), (BF16, F64), "batched-elements"),
    *(Row(ops.Scatter(kind), (SHAPE, (2, 4), (2, 4, 37)), EVERY, kind) for kind in SCATTERS),
    *(
        Row(ops.Scatter(kind, 1), ((3, 5), (3, 11), (3, 11)), (F64,), f"{kind}-batched-elements")
        for kind in SCATTERS
    ),
    Row(ops.Scatter("set"), (BOX, (), (5, 19)), (F64,), "one"),
    Row(ops.InRange(10, "test"), ONE, (I64,)),
    Row(ops.Shard(0, (1, 1)), ONE, (F64,)),
    Row(ops.Reshape((6, 4)), ((4, 6),), (F64,), "shared-halves"),
    Row(ops.FakeQuant(), (SHAPE, (), ()), FLOATS, differentiable=False, floats=(-1.5, 2)),
    Row(
        ops.FakeQuant(4, True, True, (1,)),
        (SHAPE, (37,), (37,)),
        (F32,),
        "channels",
        floats=(-2, 1),
    ),
    Row(ops.FakeQuantByStep(4), (SHAPE, (), ()), FLOATS, differentiable=False, floats=(0.3, 7)),
    Row(ops.Dequantize(), (SHAPE,) * 3, (U8, I32), ulps=1, accumulates=True, floats=(0.3, -2)),
    Row(ops.Requantize(U8), (SHAPE,) * 5, (I8, I32, F32), floats=(32, 100, 7, 230)),
    summing(ops.InlineMatMul(1, 1), ((2, 7, 12), (2, 12, 19)), dtypes=(F16, F32, F64)),
    summing(ops.SoftmaxMatMul(1, 1), ((2, 7, 12), (2, 12, 19)), dtypes=(F32, F64)),
    Row(ops.IntegerMul(), TWO, (I8, U8)),
    Row(ops.IntegerMatMul(1, 1), ((2, 7, 12), (2, 12, 19)), (I8, U8)),
    Row(ops.IntegerConv(*SPARSE), (X, SPARSE_W, ()), (I8, U8)),
    Row(ops.PadCodes((1, 0), (0, 3), (0, 0)), (SHAPE, ()), (U8, I32)),
]
DIFFERENTIABLE = [row for row in ROWS if row.differentiable and row.shapes and F64 in row.dtypes]


def test_every_op_with_a_numpy_meaning_has_a_row():
    # An op with many results takes its meaning from a body, from earlier values or from the host.
    single = {name: kind for name, kind in REGISTRY.items() if not kind.has_many_results}
    single = {name: kind for name, kind in single.items() if name.startswith("ms.")}
    markers = {ops.Example.name, ops.Stage.name}  # which stand only within a vmap or a kernel
    meaningful = {name for name, kind in single.items() if kind.evaluate is not Op.evaluate}
    of_ranks = {
        name for name, kind in single.items() if issubclass(kind, ops.Collective | ops.Rank)
    }
    assert {row.op_for(F32).name for row in ROWS} == meaningful - markers - of_ranks


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_value(row):
    check_values(row, row.dtypes)


def check_values(row, dtypes):
    cases = [(row.op_for(dtype), row.inputs(dtype)) for dtype in dtypes]

    def build(*arguments):  # one program holds every dtype, which compiles faster than one each
        remaining = iter(arguments)
        return [unfolded(op, *(next(remaining) for _ in arrays))[0] for op, arrays in cases]

    results = run(build, *(x for _, arrays in cases for x in arrays))
    for dtype, (op, arrays), actual in zip(dtypes, cases, results, strict=True):
        expected = op.run(*arrays)
        try:
            if row.ulps and expected.dtype in FLOATS:
                assert_close(actual, expected, row)
            else:
                assert_same(actual, expected)
        except AssertionError as error:
            error.add_note(f"with operands of {dtype}")
            raise


def assert_close(actual, expected, row):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    ulps = 1 if expected.dtype in (F16, BF16) else row.ulps
    relative = ulps * float(ml_dtypes.finfo(expected.dtype).eps)
    actual, expected = actual.astype(F64), expected.astype(F64)
    absolute = relative * abs(expected).max() if row.accumulates else 0
    np.testing.assert_allclose(actual, expected, rtol=relative, atol=absolute)


def finite_differences(op, arrays, position, dy, step=1e-6):
    x = arrays[position]
    slopes = np.empty_like(x)
    for index in np.ndindex(x.shape):
        moved = []
        for offset in (step, -step):
            nearby = x.copy()
            nearby[index] += offset
            moved.append(op.run(*arrays[:position], nearby, *arrays[position + 1 :]))
        slopes[index] = ((moved[0] - moved[1]) * dy).sum() / (2 * step)
    return slopes


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=str)
def test_gradient(row):
    op, arrays = row.op_for(F64), row.inputs(F64)
    dy = sample(np.random.default_rng(1), op.run(*arrays).shape, F64, (-1, 1))
    positions = [position for position, x in enumerate(arrays) if x.dtype == F64]

    def build(dy, *operands):
        return gradients(*unfolded(op, *operands), dy, *(operands[p] for p in positions))

    for position, actual in zip(positions, run(build, dy, *arrays), strict=True):
        expected = finite_differences(op, arrays, position, dy)
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-7, strict=True)
