"""Runs a partitioned function on numpy, with a thread for each rank. Or launches real ranks."""

import itertools
import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from compiler.transforming import check_form
from sporec_dialects.interpreter import Interpreter
from sporec_passes.parallel.partition import partition
from sporec_passes.parallel.preparing import prepared
from sporec_passes.parallel.reshaping import add_shortcuts
from sporec_passes.parallel.search import settled_sites
from sporec_passes.parallel.transport import with_transport_calls
from sporec_runtime import host
from sporec_runtime._collectives import box_of
from sporec_runtime._transport import Channel, Transport

HERE, TOOLS = Path(__file__).parent, Path(sys.executable).parent


class ThreadLink:
    is_awaited = False

    def __init__(self, rank, size, queues):
        self.rank, self.size, self._queues = rank, size, queues

    def swap(self, channel, sends, receives):
        for rank, array in sends.items():
            assert array.flags.c_contiguous
            self._queues[channel, self.rank, rank].put(array.tobytes())
        for rank, array in receives.items():
            data = self._queues[channel, rank, self.rank].get(timeout=60)
            array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)


def on_threads(function, arguments):
    """Each rank's results for its own arguments, and the mean of the bytes that they sent."""
    ranks = range(size := len(arguments))
    queues = {key: queue.SimpleQueue() for key in itertools.product(Channel, ranks, ranks)}
    transports = [Transport(ThreadLink(rank, size, queues)) for rank in ranks]
    interpreter = Interpreter(check_form(with_transport_calls(check_form(function))))

    def run(transport, arrays):
        functions = {"transport": transport}
        return interpreter.run(
            arrays, lambda name, *call: host.function_named(name, functions)(*call)
        )

    with ThreadPoolExecutor(size) as threads:
        results = list(threads.map(run, transports, arguments))
    return results, np.mean([transport.bytes_sent for transport in transports])


def check_partition(graph, settings, arrays, expected, compare):
    """Every rank must end with its own slice of each expected result. Gives the bytes sent."""

    def sliced(values, layouts, rank):
        pairs = zip(values, layouts, strict=True)
        return [np.array(x[box_of(settings.mesh, at, x.shape, rank)], order="C") for x, at in pairs]

    ranks, layouts = range(settings.devices), list(map(graph.layout, graph.function.arguments))
    results, sent = on_threads(
        partition(graph, settings), [sliced(arrays, layouts, rank) for rank in ranks]
    )
    for rank, own in enumerate(results):
        wanted = sliced(expected, [use.side().layout for use in graph.results], rank)
        for actual, value in zip(own, wanted, strict=True):
            compare(actual, value)
    return sent


def with_random_strategies(function, settings, random):
    """Any strategy that an op allows, with the mesh axes in any order."""
    function.parameters = dict.fromkeys(range(len(function.arguments)), "free")
    graph, mesh = settled_sites(prepared(function), settings), settings.mesh
    for site in graph.sites:
        if site.strategy is None:
            site.strategy = site.form.unsplit
            for axis in random.sample(range(len(mesh)), len(mesh)):
                site.strategy = random.choice([*site.form.with_axis(mesh, site.strategy, axis)])
    add_shortcuts(mesh, graph)
    return graph


def launch(ranks, script, *arguments, check=True):
    command = [TOOLS / "mpiexec", "-n", str(ranks), TOOLS / "ms-run", HERE / script, *arguments]
    environment = {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=environment, check=False
    )
    assert not (check and done.returncode), done.stderr[-4000:]
    return done
