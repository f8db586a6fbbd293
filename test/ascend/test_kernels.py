"""Each op's kernel on the simulator against its numpy meaning, and the formats against theirs."""

import math
import re

import numpy as np
import pytest

import sporec_runtime
from ascend import graphs
from ascend.lists import assert_near, compiled, formats, kernels, model_of, normal
from compiler import test_ops
from compiler.programs import assert_same, compile_function, unfolded
from sporec import Tensor, _devices, nn
from sporec import ops as P
from sporec_dialects import ascend, ops
from sporec_dialects.ascend.formats import ND, TransData
from sporec_dialects.tensors import BF16, F16, F32, F64, FLOATS, I8
from sporec_runtime.ascend import hardware, serial
from sporec_runtime.ascend.model import GUARDS, Space, Unit

PRODUCTS = ops.MatMul | ops.Conv | ops.ConvInputGrad | ops.ConvFilterGrad


def run(build, *arrays):
    plan = compile_function(build, arrays, _devices.ascend_target()).plan
    results = sporec_runtime.Program(plan).run([np.array(x, order="C") for x in arrays])
    return results, serial.decode(plan.task_list)


def cases_of(row):
    """A product's floats are those that f16 holds, so that it must be as exact as in f32."""
    for dtype in row.dtypes:
        op, arrays = row.op_for(dtype), row.inputs(dtype)
        is_product, is_convolution = isinstance(op, PRODUCTS), hasattr(op, "groups")
        if is_product and dtype == F32:
            arrays = [x.astype(F16).astype(F32) for x in arrays]
        is_rounded = isinstance(op, ops.SoftmaxMatMul) and dtype == F32  # its weights are
        if not (dtype == BF16 or (is_convolution and dtype == F64) or is_rounded):
            yield from [(op, arrays)] * (op.run(*arrays).dtype != BF16)


@pytest.mark.parametrize("row", [x for x in test_ops.ROWS if any(cases_of(x))], ids=str)
def test_value(row):
    cases = list(cases_of(row))

    def build(*arguments):
        remaining = iter(arguments)
        return [unfolded(op, *(next(remaining) for _ in arrays))[0] for op, arrays in cases]

    results, _ = run(build, *(x for _, arrays in cases for x in arrays))
    for (op, arrays), actual in zip(cases, results, strict=True):
        expected = op.run(*arrays)
        if row.ulps and expected.dtype in FLOATS:
            test_ops.assert_close(actual, expected, row)
        else:
            assert_same(actual, expected)


@pytest.mark.parametrize("seed", range(40))
def test_random_graph(seed):
    graphs.check_seed(seed)


def by_the_table(format_, x):
    """Element by element, as the format is defined."""
    c0 = 32 if x.itemsize == 1 else 16
    if format_ == "FRACTAL_NZ":
        *batch, rows, depth = x.shape
        y = np.zeros((*batch, math.ceil(depth / c0), math.ceil(rows / 16), 16, c0), x.dtype)
        for *b, m, k in np.ndindex(x.shape):
            y[*b, k // c0, m // 16, m % 16, k % c0] = x[*b, m, k]
        return y
    count, channels, height, width = x.shape
    c1 = math.ceil(channels / c0)
    image = np.zeros((count, c1, height, width, c0), x.dtype)
    filter_ = np.zeros((c1 * height * width, math.ceil(count / 16), 16, c0), x.dtype)
    for n, c, h, w in np.ndindex(x.shape):
        image[n, c // c0, h, w, c % c0] = x[n, c, h, w]
        filter_[(c // c0 * height + h) * width + w, n // 16, n % 16, c % c0] = x[n, c, h, w]
    return image if format_ == "NC1HWC0" else filter_


@pytest.mark.parametrize("dtype", [F16, F32, I8], ids=str)
@pytest.mark.parametrize("format_", ["NC1HWC0", "FRACTAL_Z", "FRACTAL_NZ"])
def test_a_format_puts_each_element_where_it_is_defined_to(format_, dtype):
    shape = (2, 3, 18, 35) if format_ == "FRACTAL_NZ" else (18, 35, 2, 3)
    x = np.random.default_rng(0).integers(1, 100, shape).astype(dtype)
    there, back, expected = (
        TransData(ND, format_, shape),
        TransData(format_, ND, shape),
        by_the_table(format_, x),
    )

    def build(x, y):
        ascend.load()
        return there(x), back(y)

    (stored, plain), _ = run(build, x, expected)
    for actual in (stored, there.run(x)):
        assert_same(actual, expected)
    for actual in (plain, back.run(expected)):
        assert_same(actual, x)


def test_padding_stays_zero_through_ops_that_do_not_keep_zeros():
    """1 / 0 in a lane of padding would make the next product NaN."""
    first, second = nn.Conv2d(3, 5, 3, weight_init="ones"), nn.Conv2d(5, 7, 3)

    def net(x):
        return second(P.max_pool2d(1 / first(x), 3, 2, 1))

    model = model_of(exe := compiled(net, x := 1 + abs(normal(2, 3, 9, 9))))
    assert_near(exe(x), net(Tensor(x)))
    between = [x for x in kernels(model) if "NC1HWC0" in formats(model, x.inputs + x.outputs)]
    assert [x.name.startswith("TransData") for x in between] == [
        True,
        *[False] * (len(between) - 2),
        True,
    ]


@pytest.mark.parametrize(
    "net",
    [
        lambda x, w: P.relu(x @ w) @ w,
        lambda x, w: P.tanh(-x @ w) @ w,
        lambda x, w: (x @ w).sum(1),
        lambda x, w: P.exp(x @ w).sum(1),
        lambda x, w: P.conv2d(
            P.relu(P.conv2d(x[..., None, None], w[..., None, None])), w[..., None, None]
        ),
    ],
)
def test_an_infinity_times_the_padding_spoils_nothing(net):
    x, w = normal(5, 3), 0.5 + abs(normal(3, 3, seed=1))
    x[1, 2] = -np.inf
    expected = net(Tensor(x), Tensor(w)).asnumpy()
    assert not np.isnan(expected).any()
    np.testing.assert_allclose(compiled(net, x, w)(x, w).asnumpy(), expected, 2e-2, 2e-2)


@pytest.mark.parametrize(
    ("channels", "outputs", "groups", "rows"),
    [(64, 64, 64, 9), (24, 24, 24, 9), (64, 128, 8, 9), (64, 64, 2, 18), (48, 6, 3, 27)],
)
def test_groups_are_joined_only_until_they_fill_blocks(channels, outputs, groups, rows):
    conv = nn.Conv2d(channels, outputs, 3, group=groups)
    model = model_of(exe := compiled(conv, x := normal(2, channels, 5, 5)))
    (task,) = [task for task in kernels(model) if task.name == "Conv2D"]
    assert model.tensors[task.inputs[1]].spec.shape[0] == rows
    assert_near(exe(x), conv(Tensor(x)))


def test_each_dtype_goes_to_the_unit_that_has_it():
    def units(op, dtype):
        _, model = run(lambda x: [op(*[x] * op.arity)], np.ones((4, 4), dtype))
        return [(task.unit, task.name) for task in model.tasks]

    assert units(ops.Mul(), F16) == [(Unit.AICore, "Mul")]
    assert units(ops.Exp(), F16) == [(Unit.AICore, "Cast_Exp")]
    assert units(ops.Mul(), F64) == units(ops.Mul(), np.int64) == [(Unit.AICPU, "Mul")]
    assert units(ops.Lgamma(), F32) == [(Unit.AICPU, "Lgamma")]
    assert units(ops.MatMul(0, 1), F32)[:2] == [
        (Unit.AICore, "TransData_Cast"),
        (Unit.AICore, "MatMul"),
    ]
    assert {unit for unit, _ in units(ops.MatMul(0, 1), F64)} == {Unit.AICPU}


def live_bytes(text):
    """The most that a kernel's tiles take at once, from each one's definition to its last use."""
    lines, named, tiles = text.splitlines(), {}, []
    for at, line in enumerate(lines):
        if defined := re.match(r"\s*(%\w+) = ", line):  # perhaps anew, in another loop
            named.pop(defined[1], None)
        for name in named.keys() & re.findall(r"%\w+", line):
            named[name]["last"] = at
        made = re.search(r"= (?!tensor\.|arith.constant).*tensor<([\dx]+)x\w(\d+)>", line)
        if defined and made:
            size = math.prod(map(int, made[1].split("x"))) * max(int(made[2]) // 8, 1)
            named[defined[1]] = {"size": size, "first": at, "last": at}
            tiles.append(named[defined[1]])
    return max(
        sum(x["size"] for x in tiles if x["first"] <= at <= x["last"]) for at in range(len(lines))
    )


def test_large_tensors_are_tiled_to_the_buffers_and_shared_among_the_cores(tmp_path):
    def net(x, w):
        y = P.matmul(x, w)
        return y, P.tanh(x * 2) + x.sum(0), P.amax(x, 1), x.T

    x, w = normal(1031, 523), normal(523, 269, seed=1)
    exe = compiled(net, x, w)
    for actual, expected in zip(
        exe(x, w), (x @ w, np.tanh(x * 2) + x.sum(0), x.max(1), x.T), strict=True
    ):
        assert_near(actual, expected, 2e-3)
    assert all(task.blocks > 16 for task in kernels(model_of(exe)) if task.kernel)
    exe.save_tasks(tmp_path)
    texts = [path.read_text() for path in tmp_path.glob("kernels/*.mlir")]
    products = re.findall(r"linalg.matmul .*?<(\d+)x(\d+)xf16>.*?x(\d+)xf16>", "".join(texts))
    assert products
    for m, k, n in (map(int, sizes) for sizes in products):
        assert 2 * m * k <= hardware.L0A_BYTES and 2 * k * n <= hardware.L0B_BYTES
        assert 4 * m * n <= hardware.L0C_BYTES
    assert 32 << 10 < max(map(live_bytes, texts)) <= hardware.UB_BYTES


def test_the_dialect_and_the_runtime_agree_on_their_names_and_counts():
    assert [*Space] == ascend.tasks.SPACES
    assert [*ascend.tasks.UNITS] == [unit.name for unit in Unit]
    assert ascend.tasks.GUARDS == GUARDS
