"""Settles the sites whose strategies the user has given."""

import math
from collections.abc import Iterable, Iterator, Sequence

from sporec_dialects import IRError, Node, OpError, ops
from sporec_dialects.errors import require
from sporec_dialects.mesh import Layout, axes_for, check_layout, check_slices, parts, slices_of
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import Ints
from sporec_passes.parallel.flood import Flood, links_of
from sporec_passes.parallel.forms import Strategy
from sporec_passes.parallel.sites import Site, Sites


def name_of(node: Node) -> str:
    """That of the public op that it came from."""
    place = node.location
    return place.name_str if isinstance(place, ir.NameLoc) else f"'{node.op.name}'"


def _completed(
    mesh: Ints, slices: Ints, inherited: Layout, preferred: Sequence[int]
) -> tuple[Layout, int]:
    """A layout that keeps the inherited axes where they fit, and the slices that it adds."""
    kept = [
        axes if count % parts(mesh, axes) == 0 else ()
        for count, axes in zip(slices, inherited, strict=True)
    ]
    added, devices = math.prod(slices) // parts(mesh, sum(kept, ())), math.prod(mesh)
    for at, count in enumerate(slices):
        free = [axis for axis in preferred if axis not in sum(kept, ())]
        more = axes_for(mesh, count // parts(mesh, kept[at]), free)
        shown = f"the strategy {list(slices)}, whose {math.prod(slices)} slices"
        require(more is not None, f"has {shown} cannot be dealt evenly to {devices} devices")
        kept[at] += more or ()
    return tuple(kept), added


def _by_use(mesh: Ints, strategies: Iterable[Strategy], used_first: bool = False) -> list[int]:
    used = {axis for strategy in strategies for axes in strategy for axis in axes}
    return sorted(range(len(mesh)), key=lambda axis: (axis in used) != used_first)


def read_attributes(mesh: Ints, graph: Sites) -> None:
    """`ms.mesh_axes` counts unless `ms.strategy` has been edited since."""
    for node, uses in graph.of_node.items():
        if not node.sharding:
            continue
        wanted, axes = node.sharding
        for use, strategy in zip(uses, axes, strict=False):
            if use.site.node is node and use.site.form.allows(mesh, strategy):
                use.site.strategy = strategy
        site = uses[0].site
        if node.op.has_many_results or site.node is not node:
            continue
        if site.strategy is None or strategy_of(mesh, graph, node) != wanted:
            try:
                site.strategy = _from_slices(mesh, site, node, wanted)
            except OpError as error:
                raise IRError(node.location, f"{name_of(node)} {error}") from None


def strategy_of(mesh: Ints, graph: Sites, node: Node) -> tuple[Ints, ...]:
    """As users write it: the slices along each axis of each operand."""
    return tuple(slices_of(mesh, use.side().layout) for use in graph.read[node] if use)


def _from_slices(mesh: Ints, site: Site, node: Node, wanted: Sequence[Ints]) -> Strategy:
    count, form, strategy = len(node.operands), site.form, site.form.unsplit
    require(len(wanted) == count, f"needs a strategy for {count} operands, got {len(wanted)}")
    for at, (slices, operand) in enumerate(zip(wanted, node.operands, strict=True)):
        check_slices(operand.shape, slices)
        inherited = form.side(strategy, at).layout
        layout, _ = _completed(mesh, slices, inherited, _by_use(mesh, [strategy]))
        strategy = form.following(mesh, strategy, at, layout)
    found = [slices_of(mesh, form.side(strategy, at).layout) for at in range(count)]
    shown = f"the strategy {[list(slices) for slices in wanted]} on {math.prod(mesh)} devices"
    require(found == list(wanted), f"cannot take {shown}")
    return strategy


def marks(graph: Sites) -> Iterator[tuple[int, Site, ops.Shard]]:
    for at, site in enumerate(graph.sites):
        if site.node and isinstance(site.node.op, ops.Shard):
            yield at, site, site.node.op


def follow_marks(mesh: Ints, graph: Sites) -> None:
    """Settles the ops of each call that has `ms.shard` marks, inner calls first."""
    calls: dict[int, list[tuple[int, Site, ops.Shard]]] = {}
    for mark in marks(graph):
        calls.setdefault(mark[2].number, []).append(mark)
    links = links_of(graph, both_ways=True) if calls else {}
    spans = {
        number: range(own[0][0], max(own[-1][0] + 1, graph.call_ends.get(number, 0)))
        for number, own in calls.items()
    }
    for number in sorted(calls, key=lambda number: len(spans[number])):
        own = calls[number]
        inside = {graph.sites[at] for at in spans[number] if graph.sites[at].strategy is None}
        # The rows that a lookup gave lie as their readers want, and so then does their gradient.
        inside -= {site for site in inside if site.node and site.node.op == ops.WatchRows()}
        node = own[0][1].node
        assert node
        try:
            _follow(mesh, Flood(mesh, links), [(s, op) for _, s, op in own if s in inside], inside)
        except OpError as error:
            raise IRError(node.location, f"{name_of(node)} {error}") from None


def _follow(
    mesh: Ints, flood: Flood, own: Sequence[tuple[Site, ops.Shard]], inside: set[Site]
) -> None:
    needed, devices = 1, math.prod(mesh)
    for site, op in own:
        inside.discard(site)
        if op.layout:
            check_layout(mesh, site.form.sizes, op.layout)
            layout, added = op.layout, 1
        else:
            inherited = flood.found.get(site, site.form.unsplit)
            # A result is best cut by the axes that would otherwise add up all of it.
            order = _by_use(mesh, flood.found.values(), used_first=op.is_result)
            layout, added = _completed(mesh, op.slices, inherited, order)
        site.strategy = site.form.following(mesh, site.form.unsplit, 0, layout)
        if not op.is_result:
            needed *= added
            flood.start({site: site.strategy}, inside)
    is_one_op = any(op.is_one_op for _, op in own)
    if is_one_op and flood.has_clashed:
        strategy = [list(op.slices) for _, op in own if not op.is_result]
        shown = f"the strategy {strategy}, whose {needed} slices"
        require(devices % needed == 0, f"has {shown} cannot be dealt evenly to {devices} devices")
    for site in inside:
        site.strategy = flood.found.get(site, site.form.unsplit if is_one_op else None)
