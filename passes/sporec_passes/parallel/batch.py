"""Where the inputs' first axis goes: which ops carry the batch, and which results."""

from dataclasses import replace

from sporec_dialects import Function, IRError, OpError, Value
from sporec_dialects.graph import nodes_behind
from sporec_dialects.mesh import by_batch, check_layout, whole
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import Ints
from sporec_passes.parallel.flood import Flood, links_of
from sporec_passes.parallel.forms import Strategy
from sporec_passes.parallel.settings import Settings
from sporec_passes.parallel.sites import Site, Sites


def with_input_layouts(function: Function, settings: Settings) -> Function:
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


def batch_strategies(mesh: Ints, graph: Sites) -> dict[Site, Strategy]:
    """For the sites that the inputs' first axis reaches, the strategy that splits just that."""
    function, seeds = graph.function, {}
    for at, argument in enumerate(function.arguments):
        if at not in function.parameters and argument.shape:
            site = graph.made[argument].site
            layout = (tuple(range(len(mesh))), *site.form.unsplit[1:])
            seeds[site] = site.form.following(mesh, site.form.unsplit, 0, layout)
    flood = Flood(mesh, links_of(graph, both_ways=False))
    flood.start(seeds, set(graph.sites) - set(seeds))
    return flood.found


def settle_results(settings: Settings, graph: Sites, batch: dict[Site, Strategy]) -> None:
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
