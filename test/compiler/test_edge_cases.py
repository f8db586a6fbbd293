"""Values and shapes that compilers get wrong, below and above a vector and a thread's share."""

import numpy as np
import pytest

import sporec_runtime
from compiler.programs import assert_same, compile_function, gradients, run, run_op, unfolded
from sporec_dialects import ops
from sporec_dialects.tensors import BF16, F16, F32, F64, I32, I64

SIZES = [3, 67, 100_003]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 1e-30, -1e-30, 200.0, -200.0, 1e30]


def pairs(values, dtype):
    """Two operands that hold every pair of the values."""
    values = np.array(values, dtype)
    return np.repeat(values, len(values)), np.tile(values, len(values))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
def test_nan_survives_extremes(size, dtype):
    x, twos = np.ones(size, dtype), np.full(size, 2, dtype)
    x[size // 2] = np.nan

    def build(x, twos):
        both = [
            op(*order) for op in (ops.Minimum(), ops.Maximum()) for order in ((x, twos), (twos, x))
        ]
        relu6 = ops.Minimum()(ops.Relu()(x), x.like(6))
        return [*both, relu6, ops.Reduce("max", (0,))(x), ops.Reduce("min", (0,))(x)]

    nan = np.array(np.nan, dtype)
    expected = [x, x, x * 2, x * 2, x, nan, nan]
    for actual, wanted in zip(run(build, x, twos), expected, strict=True):
        assert_same(actual, wanted)


def test_nan_survives_pooling():
    x = np.arange(16 * 19, dtype=F32).reshape(1, 4, 4, 19)
    x[0, 0, 0, ::2] = np.nan
    pooled = run_op(ops.MaxPool((2, 2), (1, 1), (0, 0), (0, 0), (2, 2)), x)
    assert_same(pooled, x.reshape(1, 2, 2, 2, 2, 19).max((2, 4)))


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize(
    "kind",
    [
        ops.Sqrt,
        ops.Exp,
        ops.Expm1,
        ops.Log,
        ops.Log1p,
        ops.Sigmoid,
        ops.Tanh,
        ops.Erf,
        ops.Floor,
        ops.Sin,
        ops.Cos,
    ],
)
def test_functions_of_special_values(kind, dtype):
    x = np.array(SPECIAL, dtype)
    np.testing.assert_allclose(run_op(kind(), x), kind().run(x), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "op",
    [ops.Div(), ops.FloorDiv(), ops.Mod(), *map(ops.Compare, ("eq", "ne", "lt", "le"))],
    ids=repr,
)
def test_pairs_of_special_values(op):
    a, b = pairs([np.nan, np.inf, -np.inf, 0.0, -0.0, 7.5, -7.5, 2.0, -2.0], F32)
    assert_same(run_op(op, a, b), op.run(a, b))


@pytest.mark.parametrize("size", SIZES)
def test_integer_division_rounds_down_and_never_traps(size):
    smallest = np.iinfo(I64).min
    table = np.array([[-9, smallest, 5], [4, -1, 0], [-3, smallest, 0], [3, 0, 0]])
    a, b, quotient, remainder = (np.resize(column, size) for column in table)
    results = run(lambda a, b: [ops.FloorDiv()(a, b), ops.Mod()(a, b)], a, b)
    assert_same(results[0], quotient)
    assert_same(results[1], remainder)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64"])
def test_integer_division_at_the_ends_of_the_range(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    a, b = pairs([low, low + 1, -1 if low else 2, 0, 1, 7, high - 1, high], dtype)
    quotient, remainder = run(lambda a, b: [ops.FloorDiv()(a, b), ops.Mod()(a, b)], a, b)
    assert_same(quotient, ops.FloorDiv().run(a, b))
    assert_same(remainder, ops.Mod().run(a, b))


def test_a_cast_to_integers_saturates():
    x = np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, 2.9, -2.9], F32)
    low, high = np.iinfo(I32).min, np.iinfo(I32).max
    assert_same(run_op(ops.Cast(I32), x), np.array([0, high, low, high, low, 2, -2], I32))


@pytest.mark.parametrize("size", SIZES)
def test_empty_reductions(size):
    def build(x):
        others = [ops.Reduce(kind, (1,))(x) for kind in ("prod", "max", "min")]
        return [x.sum([1]), x.sum([1]) / 0, *others, ops.Variance((1,))(x)]

    expected = [0, np.nan, 1, -np.inf, np.inf, np.nan]
    for actual, value in zip(run(build, np.empty((size, 0), F32)), expected, strict=True):
        assert_same(actual, np.full(size, value, F32))


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        (ops.Add(), [(0, 5), (0, 5)]),
        (ops.Transpose((1, 0)), [(0, 5)]),
        (ops.Reshape((5, 0)), [(0, 3)]),
        (ops.Reduce("sum", (1,)), [(0, 5)]),
        (ops.MatMul(0, 1), [(0, 4), (4, 5)]),
        (ops.MatMul(0, 1), [(3, 0), (0, 5)]),
        (ops.Conv((1,), (1,), (1,), (1,), 1), [(0, 5, 2), (3, 2, 4)]),
        (ops.ConvFilterGrad((1,), (1,), (1,), (1,), 1, (3, 2, 4)), [(0, 5, 2), (0, 5, 4)]),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_empty_operands(op, shapes):
    arrays = [np.ones(shape, F32) for shape in shapes]
    assert_same(run_op(op, *arrays), op.run(*arrays))


@pytest.mark.parametrize("size", SIZES)
def test_an_epilogue_applies_once_to_a_split_sum(size):
    def build(x):
        return [x.sum([0]) + 1, ops.MatMul(0, 1)(x, x) + 1]

    for total in run(build, np.ones(size, F32)):
        assert_same(total, np.array(size + 1, F32))


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_half_precision_accumulates_in_f32(dtype):
    for total in run(lambda x: [x.sum([0]), ops.MatMul(0, 1)(x, x)], np.ones(8192, dtype)):
        assert_same(total, np.array(8192, dtype))


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_half_precision_rounds_after_each_fused_op(dtype):
    big, one = np.full(19, 4096, dtype), np.ones(19, dtype)
    (lost,) = run(lambda big, one: [big + one - big], big, one)
    assert_same(lost, np.zeros(19, dtype))


@pytest.mark.parametrize("size", [2, 19, 300])
def test_an_update_may_overlap_its_source(size):
    weight = np.arange(size * size, dtype=F32).reshape(size, size)
    expected = weight.T.copy()
    roles = {"parameters": {0: "weight"}, "updates": {0: 0}}
    compiled = compile_function(lambda w: [w.transpose(1, 0)], [weight], **roles)
    sporec_runtime.Program(compiled.plan).run([weight])
    assert_same(weight, expected)


@pytest.mark.parametrize("size", SIZES)
def test_positions_follow_a_fused_transpose(size):
    def argmax(x):
        flat = x.transpose(1, 0).reshape(2 * size)
        wins = flat.equals(ops.Reduce("max", (0,))(flat).broadcast((), flat.shape))
        return [ops.Reduce("min", (0,))(wins.where(ops.Iota(0, flat.shape, I32)(), 2 * size))]

    x = np.zeros((2, size), F32)
    x[0, -1] = 7
    assert run(argmax, x) == [2 * (size - 1)]


@pytest.mark.parametrize(
    ("forward", "x", "expected"),
    [
        pytest.param(ops.Reduce("max", (0,)), [3, 1, 3], [0.5, 0, 0.5], id="tied-maxima-share"),
        pytest.param(ops.Reduce("prod", (0,)), [2, 0, 3], [0, 6, 0], id="product-with-a-zero"),
        pytest.param(ops.Relu(), [-1, 0, 1], [0, 0, 1], id="relu-at-zero"),
        pytest.param(ops.Abs(), [-1, 0, 1], [-1, 0, 1], id="abs-at-zero"),
        pytest.param(lambda x: x * ops.StopGradient()(x), [2, 3], [2, 3], id="stop-gradient"),
        pytest.param(lambda x: (x.cast(F16) * 3).cast(F64), [1, 2], [3, 3], id="through-casts"),
        pytest.param(lambda x: x.cast(I32).cast(F32), [1, 2], [0, 0], id="through-integers"),
        pytest.param(
            ops.MaxPool((2,), (1,), (0,), (0,), (2,)),
            [[[5], [5], [1], [2]]],
            [[[1], [0], [0], [1]]],
            id="first-of-a-tied-pool",
        ),
    ],
)
def test_gradients_that_differences_cannot_check(forward, x, expected):
    def build(x):
        y = forward(x)
        return gradients(y, y.like(1), x)

    assert_same(*run(build, np.array(x, F32)), np.array(expected, F32))


@pytest.mark.parametrize("size", [4, 68, 100_004])
@pytest.mark.parametrize("row", [(), (19,)], ids=["elements", "rows"])
def test_repeated_indices_add_up_in_a_gradient(size, row):
    def build(t, indices):
        y = ops.Gather()(t, indices)
        return gradients(y, y.like(1), t)

    (actual,) = run(build, np.ones((3, *row), F32), np.resize([1, 1, 0, 1], size))
    assert_same(actual.T, np.broadcast_to(np.array([1, 3, 0], F32) * (size // 4), (*row, 3)))


def test_a_gradient_has_a_gradient():
    def build(x):
        (slope,) = gradients(x * x * x, x.like(1), x)
        return [slope, *gradients(slope, x.like(1), x)]

    x = np.arange(-2, 3, dtype=F32)
    slope, curvature = run(build, x)
    assert_same(slope, 3 * x * x)
    assert_same(curvature, 6 * x)


def test_a_watched_value_is_apart_from_other_uses_of_its_tensor():
    def build(x):
        (watched,) = unfolded(ops.Watch(), x)
        return gradients(watched * x, x.like(1), watched)

    x = np.arange(5, dtype=F32)
    assert_same(*run(build, x), x)


def test_random_bits_are_the_published_threefry():
    key = np.array([0, 2**64 - 1, 0x03707344_13198A2E], "u8")
    counter = np.array([0, 2**64 - 1, 0x85A308D3_243F6A88], "u8")
    expected = [0x99BA4EFE_6B200159, 0xBB002BE7_1CB996FC, 0x483DF7A0_C4923A9C]
    assert run_op(ops.RandomBits(), key, counter).tolist() == expected
