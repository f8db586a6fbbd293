"""`--ms-search-strategy`: gives every op a strategy, and every argument and result a layout."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects import Function, IRError, Node, OpError, Value
from sporec_dialects.bodies import traced, types_of, with_watches
from sporec_dialects.graph import Sharding, nodes_behind
from sporec_dialects.mesh import by_batch, check_layout, parts, slice_shape, whole
from sporec_dialects.mlir import ir
from sporec_dialects.notation import Kind
from sporec_dialects.op import Composite, Rearrangement
from sporec_passes.autodiff import is_expanded, vmap
from sporec_passes.merging import merge
from sporec_passes.parallel import elimination, given, greedy, memory
from sporec_passes.parallel.costs import MEMORY_PRICE, Costs
from sporec_passes.parallel.forms import Strategy
from sporec_passes.parallel.report import Report, product_names, report_of
from sporec_passes.parallel.reshaping import add_shortcuts
from sporec_passes.parallel.settings import Settings
from sporec_passes.parallel.sites import Site, Sites

_MEMORY_PRICES = (0.03, 0.3, 3, 30, 1e3, 1e6)  # tried in turn, while the plan is too large


def _opened(node: Node, operands: list[Value]) -> Sequence[Value]:
    """The parts of a composite may be split where the whole cannot: a variance is two sums."""
    if isinstance(node.op, Composite):
        tensors = node.op.notation(*types_of(operands)).operands
        if any(f.kind is Kind.UNSPLITTABLE for tensor in tensors for d in tensor for f in d):
            return [node.op.decompose(*operands)]
    return node.copy(operands)


def prepared(function: Function) -> Function:
    """With no vmap, with a mark on each variable, and with one view of a weight for all uses."""

    def prepare(body: Function) -> Function:
        body = with_watches(body).rebuild(_opened)
        return merge(body, lambda op: isinstance(op, Rearrangement))

    def with_own_arguments(body: Function) -> Function:
        return replace(traced(body.argument_types, prepare(body).inline), name=body.name)

    function = function if is_expanded(function) else vmap(function)
    return prepare(function.map_bodies(with_own_arguments))


def _with_input_layouts(function: Function, settings: Settings) -> Function:
    mesh, layouts = settings.mesh, dict(function.argument_layouts)
    for values, known in (
        (function.arguments, layouts),
        (function.results, function.result_layouts),
    ):
        for at, layout in known.items():
            try:
                check_layout(mesh, values[at].shape, layout)
            except OpError as error:
                raise IRError(ir.Location.current, f"'{function.name}' {error}") from None
    for at, x in enumerate(function.arguments):
        if at not in function.parameters and at not in layouts:
            is_shared = x.type.size and x.shape and x.shape[0] % settings.devices == 0
            is_shared = is_shared and not settings.full_batch
            layouts[at] = by_batch(mesh, x.type.rank) if is_shared else whole(x.type.rank)
    return replace(function, argument_layouts=layouts)


def _settle_results(settings: Settings, graph: Sites, batch: dict[Site, Strategy]) -> None:
    """A result is whole, but a rank that was given a share of the batch gets that share back."""
    function, mesh = graph.function, settings.mesh
    sizes = {
        x.shape[0]
        for at, x in enumerate(function.arguments)
        if at not in function.parameters and x.shape
        if function.argument_layouts[at] == by_batch(mesh, x.type.rank)
    }

    def is_made_up(value: Value) -> bool:
        """Like zeros or noise in the batch's shape, it comes from no argument that has a shape."""
        read = [value, *(x for node in nodes_behind([value]) for x in node.operands)]
        return not any(x.shape for x in read if not x.node)

    for value, use in zip(function.results, graph.results, strict=True):
        site, share = use.site, by_batch(mesh, value.type.rank)
        if site.strategy is None and not site.arguments:
            is_share = bool(sizes) and batch.get(site) == share
            is_share = is_share or (not sizes.isdisjoint(value.shape[:1]) and is_made_up(value))
            site.strategy = share if is_share else site.form.unsplit


def _chosen(settings: Settings, costs: Costs, batch: dict[Site, Strategy]) -> list[Strategy]:
    settled = [site.strategy for site in costs.sites]
    if settings.search == "sharding_propagation":
        seeds = [at for at, s in enumerate(costs.sites) if s.strategy and any(s.form.may_split)]
        of_ops = [at for at in seeds if costs.sites[at].node]
        return greedy.propagation(costs, settled, of_ops or seeds)
    split = [batch.get(s) if s.strategy is None else s.strategy for s in costs.sites]
    plans = [greedy.propagation(costs, split, [at for at, each in enumerate(split) if each])]
    if settings.search != "data_parallel":
        plans.append(greedy.recursive(costs, settled))
    if settings.search == "dynamic_programming":
        plans.append(elimination.dynamic(costs, settled))
    # A search that goes axis by axis can miss what a simpler plan finds.
    return min(plans, key=costs.total)


def _spread_weights(settings: Settings, graph: Sites, free: set[Site]) -> None:
    """Splits weights and their optimizer state over the devices that would repeat them."""
    mesh, function = settings.mesh, graph.function
    for site in graph.sites:
        if site in free and site.arguments and {*site.arguments}.isdisjoint(settings.never_spread):
            assert site.strategy is not None
            weight, axes = function.arguments[site.arguments[0]], tuple[int, ...]()
            for axis in range(len(mesh)):
                is_repeated = axis not in sum(site.strategy, ())
                if is_repeated and parts(mesh, (*axes, axis)) <= settings.most_spread:
                    axes = (*axes, axis)
            shape = slice_shape(mesh, weight.shape, site.strategy)
            is_large = math.prod(shape) * weight.dtype.itemsize >= max(settings.smallest_spread, 1)
            if shape and is_large and shape[0] % parts(mesh, axes) == 0:
                site.strategy = (site.strategy[0] + axes, *site.strategy[1:])
    # Gathered only where it is used, a weight has its gradient added up and split in one step.
    for edge in graph.edges:
        site = edge.target.site
        if site.node and site.node.results[0] in graph.weight_of and not site.arguments:
            assert site.strategy is not None
            site.strategy = site.form.following(mesh, site.strategy, 0, edge.source.side().layout)


def _decide(
    settings: Settings, graph: Sites, costs: Costs, batch: dict[Site, Strategy], free: set[Site]
) -> None:
    for site in free:
        site.strategy = None
    for site, strategy in zip(graph.sites, _chosen(settings, costs, batch), strict=True):
        site.strategy = strategy
    given.follow_order(settings.mesh, graph, free)
    if settings.parallel_optimizer:
        _spread_weights(settings, graph, free)


def _solve(settings: Settings, graph: Sites, costs: Costs, batch: dict[Site, Strategy]) -> None:
    for site in graph.sites:
        site.strategy = site.strategy if any(site.form.may_split) else site.form.unsplit
    free = {site for site in graph.sites if site.strategy is None}
    refusals = []
    for price in (MEMORY_PRICE, *_MEMORY_PRICES) if free else [MEMORY_PRICE]:
        if free:
            _decide(settings, graph, costs.with_memory_price(price), batch, free)
        held = memory.holdings(settings.mesh, graph) if settings.memory else []
        if memory.peak(held) <= settings.memory:
            return
        refusals.append(held)
    raise memory.too_large(settings, graph, min(refusals, key=memory.peak))


def settled_sites(function: Function, settings: Settings) -> Sites:
    """The sites of a prepared function, with the strategies that the IR gives them."""
    mesh, graph = settings.mesh, Sites(_with_input_layouts(function, settings))
    given.read_attributes(mesh, graph)
    given.follow_marks(mesh, graph)
    saved = dict(settings.saved)
    for name, site in product_names(graph).items() if saved else ():
        if site.strategy is None and name in saved and site.form.allows(mesh, saved[name]):
            site.strategy = saved[name]
    return graph


def _has_seed(settings: Settings, graph: Sites) -> bool:
    """An op's strategy, or the layouts that an earlier program gave the trained weights."""
    trained = {*graph.function.parameters} - {*settings.never_spread}
    is_given = any(site.strategy and any(site.form.may_split) and site.node for site in graph.sites)
    return is_given or not trained or not trained.isdisjoint(graph.function.argument_layouts)


def search(function: Function, settings: Settings) -> tuple[Sites, Report]:
    """Sites that all have a strategy. Their function carries those as attributes."""
    mesh, graph = settings.mesh, settled_sites(prepared(function), settings)
    function = graph.function
    if settings.search == "sharding_propagation" and not _has_seed(settings, graph):
        message = "sharding_propagation needs a strategy to start from: call shard() on some op"
        raise IRError(ir.Location.current, message)
    batch, costs = given.batch_strategies(mesh, graph), Costs(mesh, graph)
    _settle_results(settings, graph, batch)
    _solve(settings, graph, costs, batch)
    add_shortcuts(mesh, graph)

    for node, uses in graph.of_node.items():
        if any(any(use.site.form.may_split) for use in uses):
            axes = tuple(use.site.strategy or () for use in uses)
            node.sharding = Sharding(given.strategy_of(mesh, graph, node), axes)
    function.argument_layouts = dict(enumerate(map(graph.layout, function.arguments)))
    function.result_layouts = {at: use.side().layout for at, use in enumerate(graph.results)}
    return graph, report_of(settings, graph, costs.total([s.strategy or () for s in graph.sites]))
