"""`--ms-search-strategy`: gives every op a strategy, and every argument and result a layout."""

from sporec_dialects import Function, IRError
from sporec_dialects.graph import Sharding
from sporec_dialects.mlir import ir
from sporec_passes.parallel import elimination, given, greedy, memory
from sporec_passes.parallel.batch import batch_strategies, settle_results, with_input_layouts
from sporec_passes.parallel.costs import MEMORY_PRICE, Costs
from sporec_passes.parallel.flood import follow_order
from sporec_passes.parallel.forms import Strategy
from sporec_passes.parallel.preparing import prepared
from sporec_passes.parallel.report import Report, product_names, report_of
from sporec_passes.parallel.reshaping import add_shortcuts
from sporec_passes.parallel.settings import Settings
from sporec_passes.parallel.sites import Site, Sites
from sporec_passes.parallel.spreading import spread_weights

_MEMORY_PRICES = (0.03, 0.3, 3, 30, 1e3, 1e6)  # tried in turn, while the plan is too large


def _chosen(settings: Settings, costs: Costs, batch: dict[Site, Strategy]) -> list[Strategy]:
    settled = [site.strategy for site in costs.sites]
    if settings.search == "sharding_propagation":
        seeds = [at for at, s in enumerate(costs.sites) if s.strategy and any(s.form.may_split)]
        of_ops = [at for at in seeds if costs.sites[at].node]
        return greedy.propagation(costs, settled, of_ops or seeds)
    batch = {site: each for site, each in batch.items() if not site.follows_weight}
    split = [batch.get(s) if s.strategy is None else s.strategy for s in costs.sites]
    plans = [greedy.propagation(costs, split, [at for at, each in enumerate(split) if each])]
    if settings.search != "data_parallel":
        plans.append(greedy.recursive(costs, settled))
    if settings.search == "dynamic_programming":
        plans.append(elimination.dynamic(costs, settled))
    # A search that goes axis by axis can miss what a simpler plan finds.
    return min(plans, key=costs.total)


def _decide(
    settings: Settings, graph: Sites, costs: Costs, batch: dict[Site, Strategy], free: set[Site]
) -> None:
    for site in free:
        site.strategy = None
    for site, strategy in zip(graph.sites, _chosen(settings, costs, batch), strict=True):
        site.strategy = strategy
    follow_order(settings.mesh, graph, free)
    if settings.parallel_optimizer:
        spread_weights(settings, graph, free)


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
    mesh, graph = settings.mesh, Sites(with_input_layouts(function, settings))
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
    batch, costs = batch_strategies(mesh, graph), Costs(mesh, graph)
    settle_results(settings, graph, batch)
    _solve(settings, graph, costs, batch)
    add_shortcuts(mesh, graph)

    for node, uses in graph.of_node.items():
        if any(any(use.site.form.may_split) for use in uses):
            axes = tuple(use.site.strategy or () for use in uses)
            node.sharding = Sharding(given.strategy_of(mesh, graph, node), axes)
    function.argument_layouts = dict(enumerate(map(graph.layout, function.arguments)))
    function.result_layouts = {at: use.side().layout for at, use in enumerate(graph.results)}
    return graph, report_of(settings, graph, costs.total([s.strategy or () for s in graph.sites]))
