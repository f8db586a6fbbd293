"""What a device must hold under a plan."""

from typing import NamedTuple

from sporec_dialects import IRError, Node, ops
from sporec_dialects.mesh import Layout, parts, slices_of
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import Ints
from sporec_passes.parallel.forms import RESULT
from sporec_passes.parallel.given import name_of
from sporec_passes.parallel.routes import Step
from sporec_passes.parallel.rows import size_text
from sporec_passes.parallel.settings import Settings
from sporec_passes.parallel.sites import Site, Sites, Use


class Holding(NamedTuple):
    site: Site
    what: str
    slices: Ints
    size: int
    is_kept: bool  # throughout a step; otherwise it soon goes


def holdings(mesh: Ints, graph: Sites) -> list[Holding]:
    """Weights, state, gradients, results, and operands that were received from other devices."""
    found: dict[object, Holding] = {}

    def add(key: object, site: Site, what: str, layout: Layout, size: int, is_kept: bool) -> None:
        own = size // parts(mesh, sum(layout, ()))
        found.setdefault(key, Holding(site, what, slices_of(mesh, layout), own, is_kept))

    for site in graph.sites:
        if (size := site.kept or site.passing) and not site.follows_weight:  # which stays rows
            what = graph.argument_name(site) if site.arguments else "its result"
            layout = Use(site, 0 if site.arguments else RESULT).side().layout
            add(site, site, what, layout, size, is_kept=site.kept > 0)
    for value, source, target, is_differentiated, _ in graph.edges:
        if not Step(source.side().layout, layout := target.side().layout).is_local:
            weight = graph.function.parameters.get(graph.weight_of.get(value, -1), "an operand")
            what, size = f"its copy of {weight}", value.type.nbytes
            add((value, layout), target.site, what, layout, size, is_differentiated)
    return list(found.values())


def peak(held: list[Holding]) -> int:
    passing = max((each.size for each in held if not each.is_kept), default=0)
    return passing + sum(each.size for each in held if each.is_kept)


def _reader(graph: Sites, site: Site) -> Node | None:
    """The site's op; for an argument, the first that computes with it."""
    readers = (
        node
        for node in graph.of_node
        if any(graph.weight_of.get(x) in site.arguments for x in node.operands)
        and not isinstance(node.op, ops.Watch)
    )
    return site.node or next(readers, None)


def too_large(settings: Settings, graph: Sites, held: list[Holding]) -> IRError:
    most, needed = max(held, key=lambda each: each.size), peak(held)
    node = _reader(graph, most.site)
    return IRError(
        node.location if node else ir.Location.current,
        f"{name_of(node) if node else 'the function'} does not fit: each of {settings.devices} "
        f"devices would need {size_text(needed)}, but has {size_text(settings.memory)}; "
        f"{most.what} takes the most, {size_text(most.size)} in slices of {list(most.slices)}",
    )
