"""The parallel optimizer: splits weights and their state over the devices that repeat them."""

from sporec_dialects import Value
from sporec_dialects.mesh import Layout, parts, slice_shape
from sporec_passes.parallel.settings import Settings
from sporec_passes.parallel.sites import Site, Sites


def _spread(settings: Settings, weight: Value, layout: Layout) -> Layout:
    mesh, axes = settings.mesh, tuple[int, ...]()
    for axis in range(len(mesh)):
        if axis not in sum(layout, ()) and parts(mesh, (*axes, axis)) <= settings.most_spread:
            axes = (*axes, axis)
    own = weight.type._replace(shape=slice_shape(mesh, weight.shape, layout))
    is_large = own.nbytes >= max(settings.smallest_spread, 1)
    if own.shape and is_large and own.shape[0] % parts(mesh, axes) == 0:
        return (layout[0] + axes, *layout[1:])
    return layout


def spread_weights(settings: Settings, graph: Sites, free: set[Site]) -> None:
    for site in free:
        if site.arguments and {*site.arguments}.isdisjoint(settings.never_spread):
            weight = graph.function.arguments[site.arguments[0]]
            site.strategy = _spread(settings, weight, graph.layout(weight))
    # Gathered only where it is used, a weight has its gradient added up and split in one step.
    for edge in graph.edges:
        site = edge.target.site
        if site.node and site.node.results[0] in graph.weight_of and not site.arguments:
            assert site.strategy is not None
            site.strategy = site.form.following(
                settings.mesh, site.strategy, 0, edge.source.side().layout
            )
