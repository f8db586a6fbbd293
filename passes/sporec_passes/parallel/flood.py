"""Hands cuts on from site to site, with no regard to cost."""

from collections.abc import Mapping, Sequence

from sporec_dialects.mesh import Layout
from sporec_dialects.tensors import Ints
from sporec_passes.parallel.forms import Strategy
from sporec_passes.parallel.sites import Site, Sites, Use


def links_of(graph: Sites, both_ways: bool) -> dict[Site, list[tuple[Use, Use]]]:
    links: dict[Site, list[tuple[Use, Use]]] = {}
    for edge in graph.edges:
        links.setdefault(edge.source.site, []).append((edge.source, edge.target))
        if both_ways:
            links.setdefault(edge.target.site, []).append((edge.target, edge.source))
    return links


class Flood:
    """Each site takes as many of its neighbours' cuts as it can."""

    def __init__(self, mesh: Ints, links: Mapping[Site, Sequence[tuple[Use, Use]]]) -> None:
        self._mesh, self._links = mesh, links
        self.found: dict[Site, Strategy] = {}
        self.has_clashed = False  # one axis was to cut two factors of a site

    def start(self, seeds: Mapping[Site, Strategy], open_sites: set[Site]) -> None:
        self.found.update(seeds)
        waiting = list(seeds)[::-1]
        while waiting:
            site = waiting.pop()
            for own, other in self._links.get(site, ()):
                if other.site in open_sites and self._enter(
                    other, own.side(self.found[site]).layout
                ):
                    waiting.append(other.site)

    def _enter(self, use: Use, layout: Layout) -> bool:
        site = use.site
        old = self.found.get(site, site.form.unsplit)
        for own, given in zip(use.side(old).layout, layout, strict=True):
            self.has_clashed |= not ({*given} - {*own}).isdisjoint(sum(old, ()))
        new = site.form.following(self._mesh, old, use.tensor, layout)
        if new != old:
            self.found[site] = new
        return new != old


def follow_order(mesh: Ints, graph: Sites, free: set[Site]) -> None:
    """A search cuts with mesh axes in order. Next to a layout with another order, it takes that."""
    waiting = [
        s for s in graph.sites if any(axes != tuple(sorted(axes)) for axes in s.strategy or ())
    ]
    links, free = links_of(graph, both_ways=True) if waiting else {}, set(free)
    while waiting:
        for own, other in links.get(waiting.pop(), ()):
            site, wanted, found = other.site, own.side().layout, other.side().layout
            if (
                site in free
                and found != wanted
                and found == tuple(tuple(sorted(x)) for x in wanted)
            ):
                order = [*sum(wanted, ()), *range(len(mesh))]
                strategy = tuple(tuple(sorted(x, key=order.index)) for x in site.strategy or ())
                if other.side(strategy).layout == wanted:
                    site.strategy = strategy
                    free.remove(site)
                    waiting.append(site)
