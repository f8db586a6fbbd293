"""The ways to run a program, all of which must give numpy's results."""

import contextlib
import itertools
import os
import queue
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from unittest import mock

import numpy as np

import sporec as ms
import sporec_runtime
from contexts import context
from parallel.ranks import ThreadLink, with_random_strategies
from sporec import _backends, _devices, _host, _jit, _lazy, _traced
from sporec._cache import RecentCache
from sporec_dialects import new_context
from sporec_dialects.mlir import ir
from sporec_dialects.op import Elementwise, Rearrangement
from sporec_passes import cache, compiling, fuse, grouping
from sporec_passes.parallel.partition import partition
from sporec_passes.parallel.search import search
from sporec_passes.parallel.settings import Settings
from sporec_passes.quant.lower import in_floats
from sporec_runtime._collectives import box_of
from sporec_runtime._transport import Channel, Transport

_SEARCHES = ("recursive_programming", "dynamic_programming", "data_parallel")


@contextlib.contextmanager
def _own_plans():
    """For a way that the keys of the caches know nothing of. Kernels are still shared."""
    with (
        mock.patch.object(_jit, "_plans", RecentCache(8)),
        mock.patch.object(_lazy, "_programs", RecentCache(8)),
        mock.patch.object(cache, "cached", lambda key, build: build()),
    ):
        yield


def _as_it_is(random):
    return contextlib.nullcontext()


@contextlib.contextmanager
def _never_interpreted(random):
    with _own_plans(), mock.patch.object(_backends, "is_small", lambda graph: False):
        yield


class _Apart(grouping.Units):
    def boundaries(self, nodes):
        return {node.result for node in nodes if isinstance(node.op, Elementwise | Rearrangement)}

    def may_join(self, value, leader):
        return False


@contextlib.contextmanager
def _unfused(random):
    with _own_plans(), mock.patch.object(fuse, "Units", _Apart):
        yield


@contextlib.contextmanager
def _another_cpu(random):
    """Work is split for another number of threads, in narrower vectors and for smaller caches."""
    own = _devices.host_target()
    features = frozenset(own.features[: random.randint(1, len(own.features))])
    caches = random.choice([(8 << 10, 64 << 10), (48 << 10, 2 << 20)])
    target = own.for_cpu(own.architecture, features, random.choice([1, 2, 5, 16]), caches)
    with _own_plans(), mock.patch.object(_backends, "host_target", lambda: target):
        yield


@contextlib.contextmanager
def _gpu(random):
    architecture = random.choice(["sm_80", "sm_90", "sm_90a"])
    with (
        mock.patch.dict(os.environ, SPOREC_SIMULATE="1", SPOREC_GPU_ARCH=architecture),
        context(device_target="GPU"),
    ):
        yield


@contextlib.contextmanager
def _ascend(random):
    interleaving = str(random.randrange(1000))
    with (
        mock.patch.dict(os.environ, SPOREC_SIMULATE="1", SPOREC_SIMULATE_SEED=interleaving),
        context(device_target="Ascend", enable_reduce_precision=False),
    ):
        yield


@contextlib.contextmanager
def _in_integers(random):
    def compiled(traced, target, whole=_traced.Traced.compile):
        return whole(traced, target, integer=True)

    target = random.choice([_as_it_is, _another_cpu, _gpu])
    with target(random), _own_plans(), mock.patch.object(_traced.Traced, "compile", compiled):
        yield


class _Ranks:
    """Stands for a graph's program. Each rank is a thread, and runs the compiled partition."""

    on_gpu = False

    def __init__(self, graph, random):
        self._settings = Settings(random.choice([2, 3, 4, 6]), random.choice(_SEARCHES))
        with new_context(), ir.Location.unknown():
            function = _backends.function_of(graph)
            if random.random() < 0.7:
                sites = with_random_strategies(function, self._settings, random)
                sites.function.parameters = dict(graph.parameters)
            else:
                sites, _ = search(function, self._settings)
            lowered = in_floats(partition(sites, self._settings))
            self._plan, _ = compiling._plan(lowered, _devices.host_target(), is_partitioned=True)
        self._graph, self._inputs = graph, list(map(sites.layout, sites.function.arguments))
        self._outputs = [use.side().layout for use in sites.results]

    def _box(self, layout, shape, rank):
        return (*box_of(self._settings.mesh, layout, shape, rank), ...)

    def _run_rank(self, link, arguments):
        functions = {**_host.FUNCTIONS, "transport": Transport(link)}
        if link.rank:
            functions["print"] = lambda payload, arrays: arrays[:1]
        program = sporec_runtime.Program(self._plan, functions)
        program._collectives = []  # which real ranks compare through MPI
        pairs = zip(arguments, self._inputs, strict=True)
        own = [np.array(x[self._box(at, x.shape, link.rank)], order="C") for x, at in pairs]
        fresh, updates = iter(program.run(own)), self._graph.updates
        return [own[updates[i]] if i in updates else next(fresh) for i in range(len(self._outputs))]

    def _joined(self, slices, layout, type_):
        whole = np.empty(type_.shape, type_.dtype)
        for rank, part in enumerate(slices):
            whole[self._box(layout, whole.shape, rank)] = part
        for rank, part in enumerate(slices):
            if whole[self._box(layout, whole.shape, rank)].tobytes() != part.tobytes():
                raise AssertionError("the replicas of a result differ")
        return whole

    def run(self, arguments, weights_key=None):
        ranks = range(self._settings.devices)
        queues = {key: queue.SimpleQueue() for key in itertools.product(Channel, ranks, ranks)}
        links = [ThreadLink(rank, len(ranks), queues) for rank in ranks]
        with ThreadPoolExecutor(len(ranks)) as threads:
            slices = zip(
                *threads.map(self._run_rank, links, itertools.repeat(arguments)), strict=True
            )
        results = list(map(self._joined, slices, self._outputs, self._graph.result_types()))
        for result, argument in self._graph.updates.items():
            arguments[argument][...] = results[result]
        return [x for at, x in enumerate(results) if at not in self._graph.updates]


def _sharded(random):
    def program(variant):
        if "ranks" not in vars(variant):
            variant.ranks = _Ranks(variant.traced.recording.graph, random)
        return variant.ranks

    return mock.patch.object(_jit.Variant, "program", property(program))


class Way(NamedTuple):
    enter: Callable
    is_graph: bool
    weight: float  # how often it is chosen. PyNative on the interpreter always is.


WAYS = {
    "PyNative": Way(_as_it_is, False, 0),
    "compiled": Way(_as_it_is, True, 5),
    "PyNative, never interpreted": Way(_never_interpreted, False, 1),
    "unfused": Way(_unfused, True, 2),
    "another CPU": Way(_another_cpu, True, 2),
    "sharded": Way(_sharded, True, 4),
    "GPU": Way(_gpu, True, 3),
    "Ascend": Way(_ascend, True, 3),
    "int8": Way(_in_integers, True, 30),
}


def every_way(program):
    """In int8, a NaN becomes the lowest code."""
    has_codes = "FakeQuant" in program.source and "fake-quant of NaN" not in program.features
    return [name for name in WAYS if name != "int8" or (has_codes and program.dtype == "float32")]


def ways_for(program):
    """PyNative, and one other."""
    names = every_way(program)
    weights = [WAYS[name].weight for name in names]
    return ["PyNative", *random.Random(f"way {program.seed}").choices(names, weights)]


@contextlib.contextmanager
def entered(name, program):
    is_graph_mode = WAYS[name].is_graph and program.is_cell
    with (
        context(mode=ms.GRAPH_MODE if is_graph_mode else ms.PYNATIVE_MODE),
        WAYS[name].enter(random.Random(program.seed)),
    ):
        yield
