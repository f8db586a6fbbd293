"""Dynamic programming: removes sites one by one, and keeps each one's best reply to its neighbours.

That is every elimination at once. A site with one neighbour merges into it, one with two becomes an
edge, which joins any parallel one, and one with more leaves a table over them all.
"""

import functools
import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from sporec_dialects.tensors import Array
from sporec_passes.parallel.costs import Costs, Round
from sporec_passes.parallel.forms import Strategy
from sporec_passes.parallel.greedy import Settled, heaviest_first

_LARGEST_TABLE = 1 << 22
_MOST_SUMS, _MOST_ROUTES = 1 << 26, 1 << 16  # in one round, beyond which it takes fewer axes


def _order(
    counts: Sequence[int], pairs: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, list[int] | None]]:
    """Each site with a choice, and its neighbours by then; None if their table is too large."""
    linked: dict[int, set[int]] = {site: set() for site, count in enumerate(counts) if count > 1}
    for a, b in pairs:
        if a in linked and b in linked:
            linked[a].add(b)
            linked[b].add(a)

    def size(site: int) -> int:
        return math.prod([counts[other] for other in linked[site]]) * counts[site]

    heap = [(size(site), site) for site in linked]
    heapq.heapify(heap)
    while heap:
        known, site = heapq.heappop(heap)
        if site not in linked or known != size(site):
            continue
        fits, others = known <= _LARGEST_TABLE, linked.pop(site)
        for other in others:
            linked[other] = (linked[other] | others if fits else linked[other]) - {site, other}
            heapq.heappush(heap, (size(other), other))
        yield site, sorted(others) if fits else None


def _solved(round_: Round, guess: Callable[[], list[int]]) -> list[int]:
    """The cheapest choice. A site with too many neighbours is first fixed at the guess."""
    counts = [len(own) for own in round_.own]
    tables: dict[int, dict[tuple[int, ...], Array]] = {}  # by site, then by their sorted sites

    def add(scope: tuple[int, ...], table: Array) -> None:
        for site in scope:
            own = tables.setdefault(site, {})
            own[scope] = own[scope] + table if scope in own else table

    def take(site: int) -> dict[tuple[int, ...], Array]:
        own = tables.pop(site)
        for scope in own:
            for other in scope:
                tables.get(other, {}).pop(scope, None)
        return own

    for site, own in enumerate(round_.own):
        if counts[site] > 1:
            add((site,), own)
            for other, edge in round_.neighbours[site]:
                if counts[other] == 1:
                    add((site,), edge.costs[:, 0])
                elif site < other:
                    add((site, other), edge.costs)

    chosen, replies = [0] * len(counts), []
    pairs = ((site, other) for site, each in enumerate(round_.neighbours) for other, _ in each)
    for site, others in _order(counts, pairs):
        if others is None:
            chosen[site] = guess()[site]
            for scope, table in take(site).items():
                rest = tuple(other for other in scope if other != site)
                add(rest, table.take(chosen[site], scope.index(site)))
            continue
        axes = sorted([site, *others])
        total = sum(
            table.reshape([counts[each] if each in scope else 1 for each in axes])
            for scope, table in take(site).items()
        )
        replies.append((site, others, np.argmin(total, axes.index(site)).astype(np.uint16)))
        add(tuple(others), np.min(total, axes.index(site)))
    for site, others, reply in reversed(replies):
        chosen[site] = int(reply[tuple([chosen[other] for other in others])])
    return chosen


def _axes_at_once(costs: Costs, settled: Settled) -> int:
    """As many as can be afforded. With all of them, the answer is the optimum."""
    counts = [
        1
        + sum(flag and size > 1 for flag, size in zip(s.form.may_split, s.form.sizes, strict=True))
        if given is None
        else 1
        for s, given in zip(costs.sites, settled, strict=True)
    ]
    sums = [
        counts[site] * math.prod([counts[other] for other in others]) if others else counts[site]
        for site, others in _order(counts, (edge[:2] for edge in costs.edges))
    ]
    routes = {link: counts[a] * counts[b] for a, b, link in costs.edges}.values()

    def is_affordable(axes: int) -> bool:
        return (
            max(sums, default=1) ** axes <= _LARGEST_TABLE
            and sum(size**axes for size in sums) <= _MOST_SUMS
            and sum(size**axes for size in routes) <= _MOST_ROUTES
        )

    return max(filter(is_affordable, range(2, len(costs.mesh) + 1)), default=1)


def dynamic(costs: Costs, settled: Settled) -> list[Strategy]:
    strategies = [site.form.unsplit for site in costs.sites]
    axes, step = tuple(range(len(costs.mesh))), _axes_at_once(costs, settled)
    greedy = heaviest_first(costs, settled)
    for first in axes[::step]:
        round_ = costs.round(strategies, axes[first : first + step], settled)
        guess = functools.cache(functools.partial(greedy, round_))
        strategies = round_.strategies(_solved(round_, guess))
    return strategies
