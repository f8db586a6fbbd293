"""A straight run of launches, which becomes one graph."""

import os
from collections.abc import Callable, Sequence

from sporec_runtime.gpu._device import Device
from sporec_runtime.gpu._driver import Graph, Work
from sporec_runtime.plan import Buffer, DeviceKernel, Kernel, Launch

Place = tuple[int, int]
"""A position among a run's base addresses, and an offset from that address."""

_FEWEST_IN_A_GRAPH = 3


class Launches:
    """The first time, it waits for each kernel, so that a fault names the one that made it.

    From the second on, it replays a graph, in which it first changes the launches whose buffers
    have moved. So a warm run costs as many calls as there are launches on new inputs and results.
    """

    def __init__(
        self,
        device: Device,
        kernels: Sequence[Kernel],
        numbered: Sequence[tuple[int, Launch]],
        place_of: Callable[[Buffer], Place],
    ) -> None:
        self._device, self.numbers = device, [number for number, _ in numbered]
        self._works = [_loaded(device, kernels[x.kernel], x.source) for _, x in numbered]
        self._places = [[*map(place_of, launch.buffers)] for _, launch in numbered]
        users: dict[int, set[int]] = {}
        for position, places in enumerate(self._places):
            for base, _ in places:
                users.setdefault(base, set()).add(position)
        self._bases, self._users = [*users], [*users.values()]
        self._graph: Graph | None = None
        self._in_graph: list[int] = []  # the addresses of those bases
        self._is_trusted = False

    def _work(self, position: int, bases: Sequence[int]) -> Work:
        function, kernel, _, label = self._works[position]
        return Work(function, kernel, [bases[at] + to for at, to in self._places[position]], label)

    def works(self, bases: Sequence[int]) -> list[Work]:
        return [self._work(position, bases) for position in range(len(self._works))]

    def run(self, bases: Sequence[int]) -> None:
        driver = self._device.driver
        self._device.launches += len(self._works)
        if not self._is_trusted:
            driver.wait()
            for work in self.works(bases):
                driver.launch(work)
                driver.wait()
            self._is_trusted = os.environ.get("CUDA_LAUNCH_BLOCKING") != "1"
        elif len(self._works) < _FEWEST_IN_A_GRAPH:
            for work in self.works(bases):
                driver.launch(work)
        else:
            self._graph_for(bases).replay()

    def _graph_for(self, bases: Sequence[int]) -> Graph:
        addresses = [bases[at] for at in self._bases]
        graph, self._graph = self._graph, None  # one that is left half changed must not be kept
        if graph is None:
            graph = self._device.driver.graph(self.works(bases))
        elif addresses != self._in_graph:
            pairs = zip(self._users, addresses, self._in_graph, strict=True)
            for position in {at for users, new, old in pairs if new != old for at in users}:
                graph.change(position, self._work(position, bases))
        self._in_graph, self._graph = addresses, graph
        return graph


def _loaded(device: Device, kernel: Kernel, source: str) -> Work:
    assert isinstance(kernel, DeviceKernel)
    label = f"the kernel {kernel.symbol} of {source}"
    try:
        return Work(device.function(kernel), kernel, [], label)
    except ValueError as error:
        raise ValueError(f"cannot load {label}: {error}") from None
