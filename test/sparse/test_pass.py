"""`--ms-reduce-sparse-grad` changes no result: compiled programs against the interpreter."""

import dataclasses
import os
import re

import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from compiler.programs import HOST, compile_function
from compiler.test_replay import ms_opt
from sporec import Tensor, nn
from sporec_dialects import Function, Literal, TensorType, Value, new_context, ops
from sporec_dialects.bodies import traced
from sporec_dialects.interpreter import interpret
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import I64

SEEDS = int(os.environ.get("SEEDS", "1"))
HEIGHT, COUNT = 120, 7


def _random_step(random):
    """Takes two tables, two lists of indices and of rows, and a scalar. Updates the tables."""

    def build(*arguments):
        tables, indices, rows, scalar = arguments[:2], arguments[2:4], arguments[4:6], arguments[6]
        shape, like = tables[0].shape, tables[0].like
        spread = scalar.broadcast((), shape)
        pool = [ops.Scatter("sum")(like(0), *pair) for pair in zip(indices, rows, strict=True)]
        flags = ops.Scatter("set")(
            Value(TensorType(shape[:1], np.dtype(bool))).like(False),
            indices[0],
            (indices[0] > 0).like(True),
        ).broadcast([0], shape)
        totals = []

        def pick(choices):
            return choices[random.integers(len(choices))]

        def branch(x, table):
            bodies = (
                traced([x.type, table.type], step)
                for step in (lambda v: [v[1] - v[0] * 2], lambda v: [v[1]])
            )
            return ops.If(*bodies).results(scalar > 0, x, table)[0]

        def looped(x):  # which both starts the carried value and is captured
            body = traced([x.type, x.type], lambda v: [v[0] * 2 - v[1]])
            return ops.Scan(body, 1, 0, 2).results(ops.Constant(Literal.splat(2, I64))(), x, x)[0]

        def reduced(x):
            axes = pick([(0,), tuple(range(len(shape)))])
            totals.append(ops.Reduce(pick(["sum", "max", "min"]), axes)(x))
            return x

        steps = [
            lambda x: x + pick(pool),
            lambda x: x * pick(pool),
            lambda x: x * spread,
            lambda x: x + 1,
            lambda x: pick(tables) - x,
            lambda x: pick(tables) * x,
            lambda x: flags.where(x, pick(tables)),
            lambda x: (spread > 0).where(x, pick(tables)),
            lambda x: x.cast(np.dtype("float64")).cast(x.dtype),
            lambda x: ops.Scatter("sum")(like(0), indices[1], ops.Gather()(x, indices[0])),
            ops.Cumulative(0, False, "max"),
            lambda x: branch(x, pick(tables)),
            lambda x: x + ops.Cumulative(0, False, "max")(pick(tables)),
            looped,
            reduced,
        ]
        for _ in range(random.integers(2, 9)):
            pool.append(pick(steps)(pick(pool[-3:])))
        ends = [lambda x, t: t - x, flags.where, lambda x, t: x]
        return [*(pick(ends)(pick(pool[-2:]), table) for table in tables), *totals]

    return build


@pytest.mark.parametrize("seed", range(40 * SEEDS))
def test_a_random_step_keeps_its_results(seed):
    random, row = np.random.default_rng(seed), [(), (3,), (2, 20)][seed % 3]

    def whole_numbers(*shape):  # so that the order of a sum makes no difference
        return random.integers(-3, 4, shape).astype(np.float32)

    arrays = [whole_numbers(HEIGHT, *row) for _ in range(2)]
    arrays += [random.choice([-1, 0, 1, 2, 7, HEIGHT - 1, HEIGHT], COUNT) for _ in range(2)]
    arrays += [*(whole_numbers(COUNT, *row) for _ in range(2)), np.array(0, np.float32)]
    roles = {"parameters": {0: "a", 1: "b"}, "updates": {0: 0, 1: 1}}
    compiled = compile_function(_random_step(np.random.default_rng(seed)), arrays, **roles)
    program = sporec_runtime.Program(compiled.plan)
    with new_context(), ir.Location.unknown():
        arguments = [Value(TensorType(x.shape, x.dtype)) for x in arrays]
        results = _random_step(np.random.default_rng(seed))(*arguments)
        for scalar in (2, -1, np.nan):
            arrays[-1][...] = scalar
            expected = interpret(Function("main", arguments, results), arrays)
            given = [x.copy() for x in arrays]
            totals = program.run(given)
            for actual, wanted in zip([*given[:2], *totals], expected, strict=True):
                np.testing.assert_allclose(actual, wanted, rtol=1e-6)


@pytest.mark.parametrize("spread", ["skewed", "one"])
def test_the_number_of_threads_changes_no_bit(spread):
    random, count = np.random.default_rng(0), 20_000
    indices = random.zipf(1.1, count) % 50_000 if spread == "skewed" else np.full(count, 7)
    rows = random.standard_normal((count, 9), np.float32)

    def build(table, indices, rows):
        return [table + ops.Scatter("sum")(table.like(0), indices, rows)]

    tables = [np.zeros((50_000, 9), np.float32) for _ in range(3)]
    for table, threads in zip(tables, (1, 2, 4), strict=True):
        target, arrays = dataclasses.replace(HOST, threads=threads), [table, indices, rows]
        compiled = compile_function(build, arrays, target, parameters={0: "t"}, updates={0: 0})
        assert compiled.has_rows
        sporec_runtime.Program(compiled.plan).run(arrays)
    expected = np.zeros(tables[0].shape)
    np.add.at(expected, indices, rows)
    np.testing.assert_allclose(tables[0], expected, atol=1e-3)
    assert tables[0].tobytes() == tables[1].tobytes() == tables[2].tobytes()


class Model(nn.Cell):
    def __init__(self, is_tied=False):
        super().__init__()
        self.words, self.is_tied = nn.Embedding(200, 4), is_tied

    def construct(self, ids):
        rows = self.words(ids)
        return (rows @ self.words.embedding_table.T if self.is_tied else rows).sin().sum()


def test_sgd_still_moves_every_row_once_it_is_given_momentum():
    ms.set_seed(0)
    net = Model()
    table, optimizer = net.words.embedding_table, nn.SGD(net.trainable_params(), 0.5)
    step = ms.jit(nn.TrainOneStepCell(net, optimizer))
    expected, velocity = table.asnumpy(), 0
    for index, momentum in ((3, 0.0), (4, 0.9), (5, 0.9)):
        optimizer.momentum.set_data(momentum)
        step(Tensor([index, index]))
        gradient = np.zeros_like(expected)
        gradient[index] = 2 * np.cos(expected[index])
        velocity = velocity * momentum + gradient if momentum else 0
        expected -= 0.5 * (velocity if momentum else gradient)
    np.testing.assert_allclose(table.asnumpy(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("is_tied", "optimizer", "remark"),
    [
        (False, nn.Adagrad, None),
        (False, nn.Adam, "stay rows, but the update changes all the others too"),
        (True, nn.Adagrad, "become a dense gradient, since it meets a value"),
    ],
)
def test_an_executable_has_the_remarks(is_tied, optimizer, remark):
    net = Model(is_tied)
    exe = ms.compile(nn.TrainOneStepCell(net, optimizer(net.trainable_params())), Tensor([1, 2]))
    assert ("reduced" in exe.stages) == (not is_tied)
    assert [__file__ in text and remark in text for text in exe.remarks()] == [True] * bool(remark)


def test_two_steps_of_sgd_and_a_read_after_them_pass_over_no_table():
    net = Model()
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params()))
    text = ms.compile(lambda ids: step(ids) + step(ids + 1) + net(ids), Tensor([1, 2])).ir(
        "reduced"
    )
    outside_branches = [line for line in text.splitlines() if re.match(r' {4}%.*"ms\.', line)]
    assert len(outside_branches) > 20
    assert not [line for line in outside_branches if "-> tensor<200x4xf32>" in line]


@pytest.mark.parametrize("search", ["recursive_programming", "dynamic_programming"])
def test_a_search_splits_a_table_that_does_not_fit_and_moves_only_rows(search):
    ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=4, search_mode=search)
    ms.set_context(max_device_memory="1MB")
    try:
        net = nn.EmbeddingLookup(20_000, 8)
        step = nn.TrainOneStepCell(
            nn.WithLossCell(net, nn.MSELoss()), nn.LazyAdam(net.trainable_params())
        )
        exe = ms.compile(
            step, Tensor(np.zeros(16, np.int32)), Tensor(np.zeros((16, 8), np.float32))
        )
    finally:
        ms.reset_auto_parallel_context()
        ms.set_context(max_device_memory="1024GB")
    assert net.embedding_table.size == 20_000 * 8 // 4
    assert exe.parallel_report().bytes_moved < 2000
    assert exe.remarks() == []


def test_ms_opt_takes_the_tables_gradient_out_of_a_cells_step():
    net = nn.EmbeddingLookup(5000, 4)
    exe = ms.compile(nn.TrainOneStepCell(net, nn.LazyAdam(net.trainable_params())), Tensor([1, 2]))
    before, after = (
        ms_opt(exe.ir(), f"--ms-{name}") for name in ("simplify", "reduce-sparse-grad")
    )
    makes_table = re.compile(r'"(ms\.\w+)".* -> (?:tuple<)?tensor<5000x')
    assert "ms.scatter" in makes_table.findall(before)
    assert makes_table.findall(after) == ["ms.put_rows"]
    assert ms_opt(after, "--ms-to-cpu", "--emit-assembly") == exe.assembly().strip()


def test_threads_share_the_sum_of_one_index():
    def build(table, indices, rows):
        return [table + ops.Scatter("sum")(table.like(0), indices, rows)]

    arrays = [
        np.zeros((50_000, 32), np.float32),
        np.zeros(20_000, np.int64),
        np.zeros((20_000, 32), np.float32),
    ]
    target = dataclasses.replace(HOST, threads=4)
    compiled = compile_function(build, arrays, target, parameters={0: "t"}, updates={0: 0})
    kernels = zip(compiled.work(), compiled.plan.kernels, strict=True)
    items = [
        kernel.items for work, kernel in kernels if re.search("range_sum|arg_sort", work.summary)
    ]
    assert len(items) == 3  # the sort, the chunks' sums, and the update
    assert min(items) >= 4


@pytest.mark.parametrize("slice_mode", ["batch_slice", "table_row_slice", "table_column_slice"])
def test_a_partitioned_step_moves_and_merges_its_rows_once(slice_mode):
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=2)
    try:
        net = nn.EmbeddingLookup(5000, 8, slice_mode=slice_mode)
        step = nn.TrainOneStepCell(
            nn.WithLossCell(net, nn.MSELoss()), nn.LazyAdam(net.trainable_params())
        )
        text = ms.compile(
            step, Tensor(np.zeros(16, np.int32)), Tensor(np.zeros((16, 8), np.float32))
        ).ir("reduced")
    finally:
        ms.reset_auto_parallel_context()
    assert text.count('"ms.rows"') == 1
    moves = re.findall(r'"ms\.(?:all_\w+|reduce_scatter|exchange)".* -> tensor<\d+x\dxf32>', text)
    assert len(moves) == (1 if slice_mode == "batch_slice" else 2)  # the rows, and their gradient
