"""A function as sites, which each take a strategy, and the values that pass between them.

It is read before derivatives are expanded: an edge stands for a value and for its gradient.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.bodies import types_of
from sporec_dialects.carrying import Loop
from sporec_dialects.mesh import Layout, whole
from sporec_dialects.notation import Ports
from sporec_dialects.op import (
    Elementwise,
    Inlinable,
    InPlace,
    Rearrangement,
    Region,
    Transform,
    View,
)
from sporec_dialects.tensors import FLOATS, Ints
from sporec_passes.flow import DerivativeFlow, nodes_between
from sporec_passes.parallel.forms import RESULT, Form, Side, Strategy, form_of, holding
from sporec_passes.parallel.routes import traffic


@dataclass(eq=False)
class Site:
    """An op, a port of one, a result, or an argument together with the ops that update it."""

    form: Form
    node: Node | None = None
    strategy: Strategy | None = None
    arguments: list[int] = field(default_factory=list)
    kept: int = 0  # bytes that it holds throughout a step, before they are split
    passing: int = 0  # and those of a result that soon goes
    repeats: int = 1
    tied_to: "Site | None" = None
    follows_weight: bool = False  # it works on the rows of one, wherever those lie

    def root(self) -> "Site":
        while self.tied_to:
            self = self.tied_to  # noqa: PLW0642
        return self


class Use(NamedTuple):
    """One of a site's tensors."""

    given: Site
    tensor: int = 0

    @property
    def site(self) -> Site:
        return self.given.root()

    def side(self, strategy: Strategy | None = None) -> Side:
        site = self.site
        strategy = site.strategy if strategy is None else strategy
        assert strategy is not None
        return site.form.side(strategy, self.tensor)


class Edge(NamedTuple):
    value: Value
    source: Use
    target: Use
    is_differentiated: bool
    repeats: int

    def share_moved(self, mesh: Ints) -> float:
        """How much of the tensor a device receives each time, for the value and its gradient."""
        shape, source, target = self.value.shape, self.source.side(), self.target.side()
        back = traffic(mesh, shape, target, source.layout)[0] if self.is_differentiated else 0
        return traffic(mesh, shape, source, target.layout)[0] + back


class Sites:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.sites: list[Site] = []
        self.edges: list[Edge] = []
        self.made: dict[Value, Use] = {}
        self.read: dict[Node | Function, Sequence[Use | None]] = {}  # operands; a body's results
        self.of_node: dict[Node, list[Use]] = {}  # its ports, or else its result
        self.free: dict[Value, Form] = {}  # made again wherever they are read, in any layout
        self.outer: dict[Value, Value] = {}  # what captured arguments and bare marks stand for
        self.call_ends: dict[int, int] = {}  # how many sites there are by each call's last mark
        self.weight_of: dict[Value, int] = {}  # of an argument, and of its casts and views
        self.differentiated: set[Value] = set()
        self.shortcuts: dict[Value, float] = {}  # reshapes that move with their operand, how much
        self._repeats: dict[Value, int] = {}
        self._changing: set[Site] = set()  # arguments that are updated or watched
        self._flow, self._form = DerivativeFlow(), functools.cache(form_of)

        for at, argument in enumerate(function.arguments):
            site = self._add(Site(holding(argument.shape), None, function.argument_layouts.get(at)))
            site.arguments, site.kept = [at], argument.type.nbytes
            self.made[argument] = Use(site)
        self.weight_of = {function.arguments[at]: at for at in function.parameters}
        self._changing = {self.sites[at] for at in function.updates.values()}
        self._body(function, 1)
        self.results = [self._result(at, value) for at, value in enumerate(function.results)]
        self._read(function, function.results, self.results, 1)
        kept = [0, *itertools.accumulate(not site.tied_to for site in self.sites)]
        self.call_ends = {number: kept[end] for number, end in self.call_ends.items()}
        self.sites = [site for site in self.sites if not site.tied_to]
        self.edges = [edge for edge in self.edges if edge.source.site is not edge.target.site]
        self._find_followers()

    def _find_followers(self) -> None:
        """The ops that spread a sparse gradient over a weight, or read its rows for a decay."""
        changing = {site.root() for site in self._changing}
        watched = {n.operands[0] for n in self.of_node if isinstance(n.op, ops.Watch)}
        for value, source, target, *_ in reversed(self.edges):
            maker, reader = source.site, target.site
            if maker in changing and reader.form.indexed:
                reader.follows_weight |= not value.node and value in watched
            elif maker not in changing and (reader in changing or reader.follows_weight):
                is_table = reader.form.sizes[:1] == value.shape[:1] != ()
                is_by_rows = isinstance(value.op, Elementwise | ops.Broadcast | InPlace)
                maker.follows_weight |= is_table and is_by_rows and value not in self.differentiated

    def layout(self, value: Value) -> Layout:
        return self.made[value].side().layout

    def argument_name(self, site: Site) -> str:
        first, *more = sorted(site.arguments)
        name = self.function.parameters.get(first, f"input {first}")
        return name + (f" (and {len(more)} more)" if more else "")

    def bytes_moved(self, mesh: Ints, edge: Edge) -> float:
        """What a device receives in one step."""
        reader = edge.target.site.node
        if reader and reader.results[0] in self.shortcuts:
            return 0
        share = self.shortcuts.get(edge.value)
        share = edge.share_moved(mesh) if share is None else share
        return share * edge.value.type.nbytes * edge.repeats

    def _add(self, site: Site) -> Site:
        self.sites.append(site)
        return site

    def _result(self, position: int, value: Value) -> Use:
        function = self.function
        if position in function.updates:
            return self.made[function.arguments[function.updates[position]]]
        layout = function.result_layouts.get(position)
        return Use(self._add(Site(holding(value.shape), None, layout)))

    def _read(
        self,
        reader: Node | Function,
        values: Sequence[Value],
        uses: Sequence[Use | None],
        repeats: int,
    ) -> None:
        self.read[reader] = uses
        if isinstance(reader, Node):
            is_pulled = isinstance(reader.op, Transform)
            is_pulled |= not self.differentiated.isdisjoint(reader.results)
            pulls = [is_pulled and reader.op.varies_with(at) for at in range(len(values))]
        else:
            pulls = [reader is not self.function] * len(values)
        for value, use, pulled in zip(values, uses, pulls, strict=True):
            origin = self.outer.get(value, value)
            if use and origin not in self.free:
                flag, times = pulled and value in self.differentiated, self._repeats.get(origin, 1)
                self.edges.append(Edge(origin, self.made[origin], use, flag, min(times, repeats)))

    def _find_differentiated(self, body: Function, nodes: list[Node]) -> None:
        moving = [x for x in body.arguments if x in self.differentiated]
        sweeps: list[tuple[Sequence[Value], Sequence[Value]]] = [(moving, body.results)]
        sweeps += [
            (node.op.variables(*node.operands), node.op.differentiated(*node.operands))
            for node in nodes
            if isinstance(node.op, Transform)
        ]
        for variables, outputs in sweeps:
            between = nodes_between(variables, outputs) if variables else []
            needed = self._flow.needed(between, outputs)
            self.differentiated |= needed & self._flow.reached(between, variables)

    def _body(self, body: Function, repeats: int) -> None:
        nodes = body.nodes()
        self._find_differentiated(body, nodes)
        for node in nodes:
            self._repeats.update(dict.fromkeys(node.results, repeats))
            if isinstance(node.op, ops.Shard) and not node.op.slices:  # it only ends a call
                self.outer[node.result] = self.outer.get(node.operands[0], node.operands[0])
                self.call_ends[node.op.number] = len(self.sites)
                continue
            if ports := node.op.ports(len(node.operands), len(node.results)):
                self._with_ports(node, ports, repeats)
                continue
            is_differentiated = not self.differentiated.isdisjoint(node.results)
            form = self._form(node.op, tuple(types_of(node.operands)), is_differentiated)
            if not form:
                self._unsplittable(node, repeats)
            elif self._is_free(node):
                self.free[node.result] = form
                self.read[node] = [self._whole(x.shape, node) for x in node.operands]
                self._read(node, node.operands, self.read[node], repeats)
            else:
                self._with_form(node, form, repeats)

    def _is_free(self, node: Node) -> bool:
        """Constants and repeated scalars would otherwise tie distant sites together."""
        is_repeated = isinstance(node.op, View) and node.result not in self.differentiated
        return not node.operands or (is_repeated and not node.operands[0].shape)

    def _whole(self, shape: Ints, node: Node) -> Use:
        return Use(self._add(Site(holding(shape, False), node, whole(len(shape)))))

    def _unsplittable(self, node: Node, repeats: int) -> None:
        self._read(
            node, node.operands, [self._whole(x.shape, node) for x in node.operands], repeats
        )
        self.made.update((y, self._whole(y.shape, node)) for y in node.results)

    def _with_form(self, node: Node, form: Form, repeats: int) -> None:
        result, operands = node.result, [self.outer.get(x, x) for x in node.operands]
        is_same_size = len(operands) == 1 and operands[0].type.size == result.type.size
        if is_same_size and operands[0] in self.weight_of:
            self.weight_of[result] = self.weight_of[operands[0]]
        if isinstance(node.op, Rearrangement):  # which leaves a loop with its operand
            repeats = self._repeats[result] = self._repeats.get(operands[0], 1)
        if site := self._tied(node, form, operands):
            uses, own = [Use(site)] * len(operands), Use(site)
        else:
            site = self._add(Site(form, node, repeats=repeats))
            is_inlined = isinstance(node.op, Inlinable)
            is_stored = not isinstance(node.op, View) and (is_inlined or not form.is_pointwise)
            if is_stored and result in self.differentiated and not is_inlined:
                site.kept = result.type.nbytes
            elif is_stored:  # unlike a view or a mark
                site.passing = result.type.nbytes
            uses, own = [Use(site, at) for at in range(len(operands))], Use(site, RESULT)
        self.made[result], self.of_node[node] = own, [own]
        self._read(node, node.operands, uses, repeats)

    def _tied(self, node: Node, form: Form, operands: Sequence[Value]) -> Site | None:
        """A weight's site, for its variable and for the ops that work out its new value."""
        if not form.is_pointwise or isinstance(node.op, ops.Shard):
            return None
        sites = [self.made[x].site for x in operands if x in self.made]
        if isinstance(node.op, ops.Watch) and sites and sites[0].arguments and not operands[0].node:
            if node.result in self.differentiated:  # unlike a table whose gradient is rows
                sites[0].kept += node.result.type.nbytes
            self._changing.add(sites[0])
            return sites[0]
        sites = [site for site in dict.fromkeys(sites) if site in self._changing]
        if not sites or node.result in self.differentiated:
            return None
        first, *others = sorted(sites, key=lambda site: site.strategy is None)
        for other in others:
            if other.strategy in (None, first.strategy):
                other.tied_to = first
                first.arguments += other.arguments
                first.kept += other.kept
        return first

    def _with_ports(self, node: Node, ports: Ports, repeats: int) -> None:
        op = node.op
        bodies = op.bodies if isinstance(op, Region) else ()
        outside = [*zip(ports.operands, node.operands, strict=True)]
        outside += zip(ports.results, node.results, strict=True)
        inside = [
            pair
            for body in bodies
            for pair in zip(
                [*ports.arguments, *ports.returned], [*body.arguments, *body.results], strict=True
            )
        ]
        variables = op.variables(*node.operands) if isinstance(op, Transform) else ()
        first = len(op.differentiated(*node.operands)) if isinstance(op, Transform) else 0
        # A variable is named, not read: its derivative takes its layout.
        sites = {at: self.made[x].site for at, x in enumerate(variables, first)}
        dynamic = {at for at, x in outside if ops.DYNAMIC in x.shape}
        for at, x in inside + outside:
            if at is not None and at not in sites:
                sites[at] = self._add(Site(holding(x.shape, at not in dynamic), node))

        def use(at: int | None, x: Value) -> Use | None:
            return None if at is None else Use(sites[at], x.type.rank - len(sites[at].form.sizes))

        self.of_node[node] = [Use(sites[at]) for at in sorted(sites)]
        self._read(
            node, node.operands, [use(*pair) for pair in outside[: len(node.operands)]], repeats
        )
        self.made.update((y, use(at, y)) for at, y in outside[len(node.operands) :])  # type: ignore[misc]
        captured = [self.outer.get(x, x) for at, x in outside if at is None]
        steps = repeats * max(getattr(op, "length", 1), 1) if isinstance(op, Loop) else repeats
        is_moving = not self.differentiated.isdisjoint(node.results)
        for body in bodies:
            own = len(body.arguments) - len(captured)
            for at, x in zip(ports.arguments[:own], body.arguments, strict=False):
                assert at is not None
                self.made[x], self._repeats[x] = Use(sites[at]), steps
                if is_moving and x.dtype in FLOATS:
                    self.differentiated.add(x)
            for x, origin in zip(body.arguments[own:], captured, strict=True):
                self.outer[x] = origin
                if is_moving and origin in self.differentiated:
                    self.differentiated.add(x)
            self._body(body, steps)
            uses = list(map(use, ports.returned, body.results))
            self._read(body, body.results, uses, steps)
