"""The searches, on graphs small enough to judge them."""

import itertools
import math
import os
import random
from functools import partial

import numpy as np
import pytest

from compiler.transforming import function_of
from parallel.ranks import check_partition
from sporec_dialects import Function, TensorType, Value, ops
from sporec_dialects.interpreter import interpret
from sporec_dialects.tensors import F32
from sporec_passes.autodiff import autodiff, with_gradients
from sporec_passes.parallel import elimination
from sporec_passes.parallel.costs import Costs
from sporec_passes.parallel.preparing import prepared
from sporec_passes.parallel.search import search, settled_sites
from sporec_passes.parallel.settings import Settings

pytestmark = pytest.mark.usefixtures("context")

SCALE = int(os.environ.get("SEEDS", "1"))  # for a longer run
SEARCHES = ["recursive_programming", "dynamic_programming"]


def random_function(generator, steps):
    """Values are used several times, so that edges meet in triangles and stars."""
    sizes = [6, 24, 96, 1536]
    arguments = [Value(TensorType(tuple(generator.choices(sizes, k=2)), F32))]
    values = arguments.copy()
    for _ in range(steps):
        x = generator.choice(values[-2:])
        alike = [y for y in values if y.shape == x.shape and y is not x]
        fitting = [y for y in values if y.shape[0] == x.shape[1]]
        if alike and generator.random() < 0.6:
            values.append(x * generator.choice(alike))
        elif generator.random() < 0.6:
            if not fitting:
                arguments.append(Value(TensorType((x.shape[1], generator.choice(sizes)), F32)))
            values.append(ops.MatMul(0, 1)(x, generator.choice(fitting or arguments[-1:])))
        else:
            values.append(
                generator.choice([x.transpose(1, 0), ops.Tanh()(x), x.reshape(*x.shape[::-1])])
            )
    function = Function("main", arguments, [values[-1].sum([0, 1])])
    function.parameters = dict.fromkeys(range(1, len(arguments)), "weight")
    return with_gradients(function, range(len(arguments))) if generator.random() < 0.5 else function


def by_brute_force(settings, function):
    """The cost of every assignment of strategies, as one array. None if there are too many."""
    graph = settled_sites(prepared(function), settings)
    for use in graph.results:
        use.site.strategy = use.site.form.unsplit
    everything = Costs(settings.mesh, graph).round(
        [site.form.unsplit for site in graph.sites],
        tuple(range(len(settings.mesh))),
        [site.strategy for site in graph.sites],
    )
    counts = [len(own) for own in everything.own]
    if math.prod(counts) > 3_000_000:
        return None
    choosing = [site for site, count in enumerate(counts) if count > 1]
    choice = dict(
        zip(choosing, np.indices([counts[s] for s in choosing], sparse=True), strict=True)
    )
    total = 0
    for site, own in enumerate(everything.own):
        total = total + own[choice.get(site, 0)]
        for other, table in everything.neighbours[site]:
            total = total + table.costs[choice.get(site, 0), choice.get(other, 0)] / 2
    return total


@pytest.mark.parametrize("seed", range(60 * SCALE))
def test_dynamic_programming_finds_the_optimum(seed):
    generator = random.Random(seed)
    devices, steps = [(2, 9), (3, 9), (4, 4), (6, 4), (8, 3)][seed % 5]
    settings, costs = Settings(devices, "dynamic_programming", full_batch=True), None
    while np.size(costs) < 20:
        function = random_function(generator, steps)
        costs = by_brute_force(settings, function)
    assert search(function, settings)[1].cost == pytest.approx(costs.min(), 1e-9)


def dense_step(batch=16, width=256):
    """A step of gradient descent on three wide layers, and its arguments."""

    def build(x, *weights):
        watched = [ops.Watch()(w) for w in weights]
        for w in watched:
            x = ops.Tanh()(ops.MatMul(0, 1)(x, w.transpose(1, 0)))
        loss = (x * x).sum([0, 1])
        gradients = ops.Grad(1).results(loss, loss.like(1), *watched)
        return [loss, *(w - g * 0.1 for w, g in zip(weights, gradients, strict=True))]

    generator = np.random.default_rng(0)
    arrays = [generator.normal(0, 0.1, (n, width)) for n in (batch, width, width, width)]
    function = function_of(build, *arrays)
    function.parameters, function.updates = {1: "a", 2: "b", 3: "c"}, {1: 1, 2: 2, 3: 3}
    return function, arrays


def run_dense_step(settings):
    function, arrays = dense_step()
    expected = interpret(autodiff(function), arrays)
    graph, report = search(function, settings)
    near = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-12)
    return report, check_partition(graph, settings, arrays, expected, near)


@pytest.mark.parametrize("devices", [2, 4, 8])
@pytest.mark.parametrize("kind", SEARCHES)
def test_wide_layers_move_fewer_bytes_than_under_data_parallelism(kind, devices):
    report, sent = run_dense_step(Settings(devices, kind))
    usual, sent_usually = run_dense_step(Settings(devices, "data_parallel"))
    assert (report.bytes_moved, usual.bytes_moved) == (round(sent), round(sent_usually))
    assert usual.bytes_moved == 2 * (devices - 1) * (3 * 256 * 256 + 1) * 8 / devices
    assert sent < sent_usually / 5


def test_the_parallel_optimizer_saves_memory_and_moves_no_more():
    usual, sent_usually = run_dense_step(Settings(4, "data_parallel"))
    report, sent = run_dense_step(Settings(4, "data_parallel", parallel_optimizer=True))
    assert report.argument_layouts[1:] == [((0, 1), ())] * 3
    assert report.bytes_moved == sent == sent_usually
    # Three quarters of each weight and gradient go, but the gathered weights stay for a while.
    assert usual.memory - report.memory == 3 * 256 * 256 * 8 * (2 * 3 / 4 - 1)


@pytest.mark.parametrize("kind", SEARCHES)
def test_a_limit_on_memory_changes_the_plan(kind):
    roomy = search(dense_step(4096, 2048)[0], Settings(16, kind))[1]
    tight = search(dense_step(4096, 2048)[0], Settings(16, kind, memory=80 << 20))[1]
    assert tight.memory <= 80 << 20 < roomy.memory
    assert tight.cost > roomy.cost


def test_a_site_with_too_many_neighbours_is_fixed_first(monkeypatch):
    """Every pair of values is joined, so no order of elimination keeps the tables small."""

    def build(*xs):
        ys = [ops.Tanh()(x) for x in xs]
        return [ops.MatMul(0, 1)(a, b) for a, b in itertools.combinations(ys, 2)]

    arrays = [np.random.default_rng(seed).normal(size=(64, 64)) for seed in range(6)]
    settings = Settings(2, "dynamic_programming")
    best = search(function_of(build, *arrays), settings)[1].cost
    monkeypatch.setattr(elimination, "_LARGEST_TABLE", 40)
    graph, report = search(function := function_of(build, *arrays), settings)
    assert best <= report.cost <= search(function_of(build, *arrays), Settings(2))[1].cost
    check_partition(
        graph, settings, arrays, interpret(function, arrays), np.testing.assert_allclose
    )
