"""Whatever strategies its ops take, a partitioned function gives one device's results."""

import math
import os
import random
from functools import partial

import numpy as np
import pytest

from compiler import control_flow
from compiler.programs import assert_same, unfolded
from compiler.test_ops import ROWS
from compiler.test_random_graphs import draw
from compiler.transforming import all_ops, function_of, grad, jvp, vmap
from parallel.ranks import check_partition, on_threads, with_random_strategies
from sporec_dialects import ops
from sporec_dialects.interpreter import interpret
from sporec_dialects.mesh import mesh_of, parts
from sporec_dialects.tensors import F64
from sporec_passes.autodiff import autodiff
from sporec_passes.parallel.partition import partition
from sporec_passes.parallel.search import search
from sporec_passes.parallel.settings import Settings
from sporec_passes.parallel.transport import with_transport_calls
from sporec_runtime._collectives import box_of

pytestmark = pytest.mark.usefixtures("context")

SCALE = int(os.environ.get("SEEDS", "1"))  # for a longer run
near = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-9, strict=True)


def check(build, arrays, devices, seed, compare=near):
    expected = interpret(autodiff(function_of(build, *arrays)), arrays)
    settings = Settings(devices)
    graph = with_random_strategies(function_of(build, *arrays), settings, random.Random(seed))
    check_partition(graph, settings, arrays, expected, compare)


def random_layout(generator, mesh, shape):
    layout = [() for _ in shape]
    for axis in generator.sample(range(len(mesh)), len(mesh)):
        at = generator.randrange(len(shape) + 1)
        if at < len(shape) and shape[at] % parts(mesh, (*layout[at], axis)) == 0:
            layout[at] += (axis,)
    return tuple(layout)


def random_shape(generator, primes):
    shape = [1] * generator.randint(1, 4)
    for prime in primes:
        shape[generator.randrange(len(shape))] *= prime
    return tuple(shape)


@pytest.mark.parametrize("seed", range(180 * SCALE))
def test_between_any_layouts_and_shapes_a_rank_receives_only_what_it_lacks(seed):
    generator = random.Random(seed)
    settings = Settings(generator.choice([2, 3, 4, 6, 8, 12]), "dynamic_programming")
    primes = generator.sample([2, 2, 2, 2, 2, 3, 3, 5], generator.randint(3, 8))
    old = random_shape(generator, primes)
    new = random_shape(generator, primes) if seed % 3 else old
    x = np.arange(math.prod(old), dtype=generator.choice(["f4", "i2", "f8"])).reshape(old)
    function = function_of(lambda x: x.reshape(*new), x)
    function.argument_layouts[0], function.result_layouts[0] = layouts = [
        random_layout(generator, settings.mesh, shape) for shape in (old, new)
    ]
    graph, report = search(function, settings)
    sent = check_partition(graph, settings, [x], [x.reshape(new)], assert_same)
    assert round(sent) == pytest.approx(report.bytes_moved, abs=1)

    def lacking(rank):
        held, wanted = (
            x.reshape(shape)[box_of(settings.mesh, layout, shape, rank)]
            for shape, layout in zip((old, new), layouts, strict=True)
        )
        return len({*wanted.flat} - {*held.flat}) * x.itemsize

    assert sent == np.mean(list(map(lacking, range(settings.devices))))


def test_a_large_exchange_may_end_in_an_axis_of_size_1():
    x = np.arange(36_000.0).reshape(150, 240)
    exchange = ops.Exchange.on((2,), ((), (0,)), ((0,), ()), (18_000, 1))
    halves = [[half.copy()] for half in np.split(x, 2, 1)]
    results, _ = on_threads(function_of(exchange, *halves[0]), halves)
    assert_same(np.concatenate([y for (y,) in results]), x.reshape(-1, 1))


@pytest.mark.parametrize("seed", range(60 * SCALE))
def test_gradients_pass_back_through_reshapes(seed):
    generator = random.Random(seed)
    first, second, third = (random_shape(generator, [2, 2, 2, 2, 3, 3, 5]) for _ in range(3))
    arrays = [np.random.default_rng(seed).normal(size=shape) for shape in (first, third)]

    def f(x, w):
        return ops.Tanh()(ops.Sin()(x).reshape(*second)).reshape(*third) * w

    check(lambda x, w: [f(x, w), grad(f)(x, w)], arrays, [4, 6, 8][seed % 3], seed)


@pytest.mark.parametrize("seed", range(120 * SCALE))
def test_a_random_graph(seed):
    graph, ((arrays, *_), *_) = draw(seed)

    def build(*arguments):
        return graph.results_for(arguments, lambda op, *xs: unfolded(op, *xs)[0])

    check(build, list(map(np.array, arrays)), [2, 4, 6, 8][seed % 4], seed, assert_same)


@pytest.mark.parametrize("row", [row for row in ROWS if F64 in row.dtypes], ids=str)
def test_each_op_and_its_gradient(row):
    op, arrays = row.op_for(F64), row.inputs(F64)
    floats = [at for at, x in enumerate(arrays) if x.dtype == F64 and row.differentiable]

    def f(*xs):
        (y,) = unfolded(op, *xs)
        return y * y if y.dtype == F64 else y

    def build(*xs):
        return [f(*xs), *(grad(f, at)(*xs) for at in floats if f(*xs).dtype == F64)]

    for seed in range(2 * SCALE):
        check(build, arrays, 6, seed)


def second_order(f):
    return grad(lambda x, w: grad(f, 1)(x, w) * x, 1)


def mapped(f):
    def each(x, w):
        return vmap(f)(x.broadcast([1], (2, *x.shape)) * 0.9, w)

    return grad(each, 1)


def gradients_mapped(f):
    """vmap is expanded first, and with it the gradient of a loop, whose steps are not counted."""
    return mapped(grad(f))


TRANSFORMS = [grad, partial(grad, at=1), jvp, second_order, mapped, gradients_mapped]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("program", control_flow.PROGRAMS, ids=lambda f: f.__name__)
def test_branches_and_loops_under_transforms(program, transform):
    arrays = [control_flow.X, control_flow.W]
    for seed in range(2 * SCALE):
        check(lambda x, w: [program(x, w), transform(program)(x, w)], arrays, 2, seed)


def collectives_of(source, target, shape=(8, 8)):
    function = function_of(lambda x: x, np.zeros(shape, np.float32))
    function.argument_layouts[0], function.result_layouts[0] = source, target
    local = partition(search(function, Settings(8))[0], Settings(8))
    return [op.name for op in all_ops(local) if isinstance(op, ops.Collective)]


def test_a_move_takes_at_most_one_collective_of_the_plainest_kind():
    assert collectives_of(((), ()), ((0,), (1, 2))) == []
    assert collectives_of(((0, 1), ()), ((0,), ())) == ["ms.all_gather"]
    assert collectives_of(((0, 1, 2), ()), ((), (0, 1, 2))) == ["ms.all_to_all"]
    assert collectives_of(((0,), (1,)), ((1,), (0,))) == ["ms.exchange"]


def test_a_bucket_starts_once_it_is_full_and_is_awaited_last():
    def build(x):
        first = ops.MatMul(0, 1)(x, x)
        second = ops.MatMul(0, 1)(first, x)
        third = ops.MatMul(0, 1)(second, x)
        return [
            ops.AllReduce("sum", mesh=(2,), axes=(0,), bucket=bucket)(y * 2) + 1
            for y, bucket in ((third, 1), (second, 2), (first, 2))
        ]

    arrays = [np.eye(2) * (rank + 2) for rank in range(2)]
    steps = [
        op.payload.split('"')[3] if isinstance(op, ops.HostCall) else "matmul"
        for op in all_ops(with_transport_calls(function_of(build, arrays[0])))
        if isinstance(op, ops.HostCall | ops.MatMul)
    ]
    assert steps == ["matmul", "matmul", "start", "matmul", "start", "wait", "wait"]
    results, _ = on_threads(function_of(build, arrays[0]), [[x] for x in arrays])
    assert [y[0, 0] for y in results[1]] == [2 * (2**n + 3**n) + 1 for n in (4, 3, 2)]


def test_the_mesh_has_an_axis_for_each_prime():
    assert [mesh_of(n) for n in (1, 2, 12, 35)] == [(), (2,), (3, 2, 2), (7, 5)]
