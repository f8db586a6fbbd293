"""Each of the GPU's schedules on the simulator, against numpy, at sizes that fit no tile.

Most inputs are small integers, so no order of summation rounds and results must be equal.
"""

import os
import random

import numpy as np
import pytest

import sporec_runtime
from compiler.programs import assert_same, compile_function, run, run_op, unfolded
from compiler.test_ops import ROWS, check_values
from compiler.test_random_graphs import check_seed
from compiler.test_schedules import attention, attention_step, checked, normal, spread
from sporec_dialects import IRError, ops
from sporec_dialects.op import Elementwise
from sporec_dialects.tensors import BF16, F16, F32, F64, I8, I16, I32, I64, U8
from sporec_passes import cuts, staging
from sporec_passes.targets import gpu as backend
from sporec_passes.targets.gpu import lower, matmul, prepare
from sporec_runtime import _simulator

pytestmark = pytest.mark.usefixtures("gpu")
SEEDS = int(os.environ.get("SPOREC_GPU_SEEDS", "8"))


def whole(shape, dtype, seed=0, most=2):
    return np.random.default_rng(seed).integers(-most, most + 1, shape).astype(dtype)


def assembly_of(build, *arrays):
    return compile_function(build, arrays).assembly()


ELEMENTWISE = {row.op.name: row for row in ROWS[::-1] if isinstance(row.op, Elementwise)}


@pytest.mark.parametrize("row", ELEMENTWISE.values(), ids=str)
def test_each_elementwise_op(row):
    """Its first row, in one dtype. `--gpu` runs them all."""
    check_values(row, [F32 if F32 in row.dtypes else row.dtypes[-1]])


def product(op, a, b, turned=(False, False)):
    """Either factor may be stored transposed."""
    given = [x.T.copy() if is_turned else x for x, is_turned in zip((a, b), turned, strict=True)]

    def build(*stored):
        return [op(*(x.transpose(1, 0) if t else x for x, t in zip(stored, turned, strict=True)))]

    return run(build, *given)[0]


@pytest.mark.parametrize("turned", [(False, False), (True, True)], ids=["plain", "turned"])
@pytest.mark.parametrize(
    ("dtype", "tf32"), [(F16, False), (BF16, False), (F32, True), (F32, False)], ids=str
)
def test_matmul_with_ragged_edges_and_more_steps_than_slots(dtype, tf32, turned):
    a, b = whole((72, 328), dtype), whole((328, 40), dtype, 1, most=1)
    expected = (a.astype(I64) @ b.astype(I64)).astype(dtype)
    assert_same(product(ops.MatMul(0, 1, tf32=tf32), a, b, turned), expected)


@pytest.mark.parametrize("dtype", [F16, F32, F64, I16, I64], ids=str)
def test_matmul_of_odd_sizes_whose_rows_are_not_aligned(dtype):
    a, b = whole((35, 67), dtype), whole((67, 19), dtype, 1)
    assert_same(product(ops.MatMul(0, 1), a, b), (a.astype(I64) @ b.astype(I64)).astype(dtype))


@pytest.mark.parametrize(("left", "right"), [(U8, I8), (I8, I8), (U8, I16)], ids=str)
def test_integer_products_are_exact_at_the_extremes(left, right):
    rng = np.random.default_rng(0)
    a = rng.choice([np.iinfo(left).min, np.iinfo(left).max, 1], (50, 400)).astype(left)
    b = rng.choice([-128, 127, 3], (400, 24)).astype(right)
    assert_same(product(ops.IntegerMatMul(0, 1), a, b), a.astype(I32) @ b.astype(I32))


def test_the_parts_of_a_long_depth_are_not_rounded_to_half():
    a, b = np.ones((8, 4096), F16), np.ones((4096, 16), F16)
    a[:, 0], a[:, -1] = 60000, -60000  # each part's sum is large, and the whole is not
    compiled = compile_function(lambda *xs: [ops.MatMul(0, 1)(*xs)], [a, b])
    assert "is_partial" in compiled.ir("fused")
    assert_same(*sporec_runtime.Program(compiled.plan).run([a, b]), np.full((8, 16), 4094, F16))


def test_tf32_rounds_the_factors_and_plain_f32_does_not():
    a, b = np.full((16, 8), 1 + 3 * 2.0**-12, F32), np.eye(8, 16, dtype=F32)
    assert product(ops.MatMul(0, 1), a, b)[0, 0] == a[0, 0]
    assert product(ops.MatMul(0, 1, tf32=True), a, b)[0, 0] == 1 + 2.0**-10


@pytest.mark.parametrize(("dtype", "channels", "stride"), [(F16, 16, 1), (F32, 3, 2)])
def test_a_convolution_and_both_its_gradients(dtype, channels, stride):
    geometry = (stride, stride), (1, 1), (1, 1), (1, 1), 1
    x, w = whole((2, 9, 11, channels), dtype), whole((3, 3, channels, 24), dtype, 1)
    dy = whole(ops.Conv(*geometry).run(x, w).shape, dtype, 2)
    cases = [
        (ops.Conv(*geometry), 0, 1),
        (ops.ConvInputGrad(*geometry, x.shape), 2, 1),
        (ops.ConvFilterGrad(*geometry, w.shape), 0, 2),
    ]
    results = run(lambda *xs: [op(xs[i], xs[j]) for op, i, j in cases], x, w, dy)
    for actual, (op, i, j) in zip(results, cases, strict=True):
        assert_same(actual, op.run((x, w, dy)[i], (x, w, dy)[j]))


@pytest.mark.parametrize("shape", [(70, 130), (3, 9, 200)])
@pytest.mark.parametrize("dtype", [U8, F32], ids=str)
def test_a_transpose_passes_through_shared_memory(shape, dtype):
    x = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    op = ops.Transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))
    compiled = compile_function(lambda x: [op(x)], [x])
    assert compiled.plan.kernels[0].scratch_bytes
    assert_same(*sporec_runtime.Program(compiled.plan).run([x]), op.run(x))


@pytest.mark.parametrize(
    ("shape", "axes", "kind", "dtype"),
    [
        ((37, 1001), (1,), "sum", F32),
        ((300, 20), (1,), "max", F16),
        ((1001, 36), (0,), "sum", I64),
        ((5, 300, 7), (0, 2), "min", I8),
        ((70001,), (0,), "sum", F64),
        ((3, 40003), (1,), "max", F32),
    ],
)
def test_reductions_by_rows_by_columns_and_in_two_steps(shape, axes, kind, dtype):
    x, op = whole(shape, dtype, most=100), ops.Reduce(kind, axes)
    assert_same(run_op(op, x), op.run(x))


@pytest.mark.parametrize(
    ("shape", "axis", "descending"),
    [((40, 13), 1, False), ((5000, 2), 0, True), ((4100,), 0, False)],
)
def test_a_sort_is_stable_however_long_its_lines(shape, axis, descending):
    x = whole(shape, F32, most=20)
    x[x == 7], x[x == 8], x[x == 9] = np.nan, -np.inf, -0.0
    op = ops.ArgSort(axis, descending, shape[axis] - 1)
    assert_same(run_op(op, x), op.run(x))


@pytest.mark.parametrize(("kind", "reverse"), [("sum", False), ("min", True)])
def test_a_long_running_total(kind, reverse):
    x, op = whole((20001, 2), I32, most=10**4), ops.Cumulative(0, reverse, kind)
    assert_same(run_op(op, x), op.run(x))


@pytest.mark.parametrize(("kind", "dtype"), [("set", F32), ("sum", F16)])
def test_a_scatter_applies_its_updates_in_order(kind, dtype):
    rng, op = np.random.default_rng(0), ops.Scatter(kind)
    table, updates = (rng.standard_normal(n).astype(dtype) for n in ((9, 12), (300, 12)))
    indices = rng.integers(-1, 10, 300)
    assert_same(run_op(op, table, indices, updates), op.run(table, indices, updates))


def test_a_long_concatenation_is_made_in_pieces():
    parts = [np.full(1, n, I32) for n in range(130)]
    compiled = compile_function(lambda *xs: unfolded(ops.Concat(0), *xs), parts)
    assert max(len(kernel.buffer_bytes) for kernel in compiled.plan.kernels) < 70
    assert_same(*sporec_runtime.Program(compiled.plan).run(parts), np.arange(130, dtype=I32))


def test_a_kernel_with_too_many_buffers_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(lower, "_MOST_BUFFERS", 3)
    with pytest.raises(IRError, match="one expression reads 4 tensors, but a GPU takes 3"):
        compile_function(lambda a, b, c: [a + b + c], normal(5, 5, 5))


def test_a_shift_reads_all_of_its_count():
    x, count = np.array([1, 5, -8, 3]), np.array([1 << 32, (1 << 32) + 3, -(1 << 63), 63])
    assert_same(run_op(ops.ShiftLeft(), x, count), np.array([0, 0, 0, -(1 << 63)]))
    assert "min.u64" in assembly_of(lambda *xs: [ops.ShiftLeft()(*xs)], x, count)  # PTX's takes 32


def test_indices_beyond_32_bits_are_wide():
    huge, small = (np.broadcast_to(np.int8(0), n) for n in (1 << 32, 1 << 20))
    assert "xi64" not in (text := compile_function(lambda x: [-x], [huge]).ir("gpu"))
    assert "index to i64" in text
    assert "index to i64" not in compile_function(lambda x: [-x], [small]).ir("gpu")


def test_attention_is_one_kernel_and_its_gradient_is_right():
    arrays = normal(*[(2, 100, 4, 40)] * 3, (2, 4, 100, 40))
    assert len(checked(lambda *xs: [attention(*xs)], arrays[:3])) == 1
    checked(attention_step, arrays)


def test_a_layer_norm_is_one_kernel():
    def norm(x):
        centred = x - spread(x.sum([1]) / 200, x)
        return [centred / spread(ops.Sqrt()((centred * centred).sum([1]) / 200), x)]

    assert len(checked(norm, normal((64, 200)))) == 1


@pytest.mark.parametrize(
    ("op", "dtypes", "instruction"),
    [
        (ops.MatMul(0, 1), (F16, F16), "m16n8k16.row.col.f32.f16.f16"),
        (ops.MatMul(0, 1, tf32=True), (F32, F32), "m16n8k8.row.col.f32.tf32"),
        (ops.IntegerMatMul(0, 1), (U8, I8), "m16n8k32.row.col.s32.u8.s8"),
        (ops.MatMul(0, 1), (F32, F32), "fma.rn.f32"),
    ],
)
def test_the_main_loop_has_its_instruction_and_no_bank_conflict(op, dtypes, instruction):
    a, b = whole((64, 256), dtypes[0]), whole((256, 128), dtypes[1])
    compiled = compile_function(lambda *xs: [op(*xs)], [a, b], parameters={1: "w"})
    assert all(text in compiled.assembly() for text in (instruction, "cp.async.cg"))
    with _simulator.counting() as counts:
        assert_same(*sporec_runtime.Program(compiled.plan).run([a, b]), op.run(a, b))
    assert counts.main_loop.accesses
    assert not counts.main_loop.conflicts


def as_if_large(patch):
    """Has small tensors take the paths of large ones."""
    patch.setattr(backend, "tile_limits", lambda _: staging.Limits(2, 24, 32, 32, 1 << 20, 1 << 15))
    patch.setattr(staging, "_FEWEST_ROWS", 1)
    patch.setattr(cuts, "_RUN", 1)
    patch.setattr(cuts, "_MATMUL_RUN", 1)
    for name, value in {"_SHORTEST_PART": 2, "_BLOCK_TERMS": 4, "_REUSED": 8, "_TINY": 4}.items():
        patch.setattr(prepare, name, value)
    patch.setattr(prepare, "_NARROW", 2)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_graphs(seed, monkeypatch, tmp_path):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    if seed % 4:
        as_if_large(monkeypatch)
    check_seed(seed, None)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_matmuls_in_any_tile(seed, monkeypatch, tmp_path):
    """Only large matrices would be given the largest tiles."""
    choose = random.Random(seed).choice
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SPOREC_GPU_ARCH", choose(["sm_80", "sm_90"]))
    monkeypatch.setattr(matmul.TiledProduct, "_cost", lambda *_: choose(range(100)))
    dtype, unit = choose([F16, F16, BF16, F32, F32, F32, F64, I8, I32]), choose([1, 2, 4, 16, 16])
    m, k, n = (choose(range(8, 300)) // unit * unit + unit for _ in range(3))
    op = ops.IntegerMatMul(0, 1) if dtype == I8 else ops.MatMul(0, 1, tf32=choose([False, True]))
    a, b = whole((m, k), dtype), whole((k, n), dtype, 1)
    assert_same(product(op, a, b, [choose([False, True]) for _ in range(2)]), op.run(a, b))
