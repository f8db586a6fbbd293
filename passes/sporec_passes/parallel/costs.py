"""The one cost model of all searches. Its unit is a byte that a device receives."""

import copy
import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sporec_dialects import TensorType
from sporec_dialects.mesh import Layout, parts
from sporec_dialects.tensors import Array, Ints
from sporec_passes.parallel.forms import RESULT, Form, Side, Strategy
from sporec_passes.parallel.routes import Step, traffic
from sporec_passes.parallel.sites import Edge, Sites

_WORK_PER_BYTE = 20  # such as 100 GFLOP/s and 5 GB/s
_LATENCY = 1024  # of one collective
MEMORY_PRICE = 1e-6  # it only breaks ties, until memory runs short


@dataclass(eq=False)
class Options:
    """The strategies among which some sites choose in one round."""

    form: Form
    strategies: list[Strategy]
    compute: Array
    share: Array


class Table:
    """An edge's cost for each option of the site that looks at it, by each of the other's."""

    def __init__(self, costs: Array, swapped: "Table | None" = None) -> None:
        self.costs, self.least = costs, costs.min(1)
        self.swapped = swapped or Table(costs.T, self)


class _Link(NamedTuple):
    """What an edge's cost depends on, beside the strategies at its ends."""

    type: TensorType
    source: int
    target: int
    is_differentiated: bool
    is_weight: bool
    times: float


class Round(NamedTuple):
    """The choice of what some more mesh axes cut. Sites are numbered."""

    options: list[Options]
    own: list[Array]
    neighbours: list[list[tuple[int, Table]]]
    followers: list[int]
    """The sites that must suit a weight, and so cannot be settled before it. The nearest first."""

    def cost(self, chosen: Sequence[int]) -> float:
        total = 0.0
        for site, (at, own) in enumerate(zip(chosen, self.own, strict=True)):
            tables = self.neighbours[site]
            total += own[at] + sum(
                [t.costs[at, chosen[other]] for other, t in tables if other < site]
            )
        return total

    def strategies(self, chosen: Sequence[int]) -> list[Strategy]:
        return [options.strategies[at] for options, at in zip(self.options, chosen, strict=True)]


class Costs:
    """Layers repeat, so each distinct set of options and each distinct table is made once."""

    def __init__(self, mesh: Ints, graph: Sites) -> None:
        self.mesh, self.sites, self.memory_price = mesh, graph.sites, MEMORY_PRICE
        self._options = functools.cache(self._options)  # type: ignore[method-assign]
        self._table = functools.cache(self._table)  # type: ignore[method-assign]
        self._transfer = functools.cache(self._transfer)  # type: ignore[method-assign]
        forms: dict[Form, int] = {}
        self._kinds = [forms.setdefault(site.form, len(forms)) for site in self.sites]
        self._forms = list(forms)
        numbers = {site: number for number, site in enumerate(self.sites)}

        def reading(edge: Edge) -> object:
            return edge.value, self._kinds[numbers[edge.target.site]], edge.target.tensor

        # Readers of one kind choose alike, and then share the value's redistribution.
        alike = Counter(map(reading, graph.edges))
        links: dict[_Link, int] = {}
        self.edges: list[tuple[int, int, int]] = []  # source, target, and the number of its link
        for edge in graph.edges:
            value, source, target, is_differentiated, repeats = edge
            if any(source.site.form.may_split) or any(target.site.form.may_split):
                roles = is_differentiated, value in graph.weight_of
                times = repeats / alike[reading(edge)]
                link = _Link(value.type, source.tensor, target.tensor, *roles, times)
                ends = numbers[source.site], numbers[target.site]
                self.edges.append((*ends, links.setdefault(link, len(links))))
        self._links = list(links)
        self._followers = [at for site, at in reversed(numbers.items()) if site.follows_weight]

    def with_memory_price(self, price: float) -> "Costs":
        """`price` is that of a byte that a device holds."""
        priced = copy.copy(self)
        priced.memory_price = price
        return priced

    def _options(self, kind: int, strategy: Strategy, axes: Ints) -> Options:
        form, mesh, found = self._forms[kind], self.mesh, [strategy]
        for axis in axes:
            found = [more for each in found for more in form.with_axis(mesh, each, axis)]
        compute = [form.work / parts(mesh, sum(each, ())) / _WORK_PER_BYTE for each in found]
        shares = [1 / parts(mesh, sum(form.side(each, RESULT).layout, ())) for each in found]
        return Options(form, found, np.array(compute), np.array(shares))

    def _transfer(self, type_: TensorType, source: Side, target: Layout) -> float:
        share, collectives = traffic(self.mesh, type_.shape, source, target)
        return share * type_.nbytes + collectives * _LATENCY

    def _table(self, number: int, source: Options, target: Options, memory_price: float) -> Table:
        link, transfer = self._links[number], self._transfer
        made = [source.form.side(each, link.source) for each in source.strategies]
        read = [target.form.side(each, link.target) for each in target.strategies]
        costs = np.array([[transfer(link.type, a, b.layout) for b in read] for a in made], float)
        # A reader pays for a copy that it receives, and for the slice of a weight that it needs.
        is_held = [
            [link.is_weight or not Step(a.layout, b.layout).is_local for b in read] for a in made
        ]
        sizes = [link.type.nbytes / parts(self.mesh, sum(b.layout, ())) for b in read]
        costs += np.multiply(is_held, sizes) * memory_price
        if link.is_differentiated:
            costs += [[transfer(link.type, b, a.layout) for b in read] for a in made]
        return Table(costs * link.times)

    def round(
        self, so_far: Sequence[Strategy], axes: Ints, settled: Sequence[Strategy | None]
    ) -> Round:
        """`so_far` uses the axes before these. A settled site has one option, cut to the same."""
        end = axes[-1] + 1 if axes else len(self.mesh)

        @functools.cache
        def cut_short(kind: int, strategy: Strategy) -> Options:
            return self._options(kind, tuple(tuple(a for a in f if a < end) for f in strategy), ())

        @functools.cache
        def own(options: Options, repeats: int, kept: int) -> Array:
            costs: Array = options.compute * repeats + options.share * kept * self.memory_price
            return costs

        options = [
            self._options(kind, strategy, axes) if given is None else cut_short(kind, given)
            for kind, strategy, given in zip(self._kinds, so_far, settled, strict=True)
        ]
        neighbours: list[list[tuple[int, Table]]] = [[] for _ in options]
        for source, target, link in self.edges:
            table = self._table(link, options[source], options[target], self.memory_price)
            neighbours[source].append((target, table))
            neighbours[target].append((source, table.swapped))
        pairs = zip(options, self.sites, strict=True)
        costs = [own(o, s.repeats, s.kept + s.passing) for o, s in pairs]
        return Round(options, costs, neighbours, self._followers)

    def total(self, strategies: Sequence[Strategy]) -> float:
        return self.round(strategies, (), strategies).cost([0] * len(strategies))
