"""The searches that settle one site after another, for one mesh axis after another."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from sporec_passes.parallel.costs import Costs, Round
from sporec_passes.parallel.forms import Strategy

Settled = Sequence[Strategy | None]
_UNDECIDED = -1


class _Choices:
    def __init__(self, round_: Round) -> None:
        self._round = round_
        self.chosen = [0 if len(own) == 1 else _UNDECIDED for own in round_.own]
        self._reached = set(round_.followers)

    def decide(self, site: int) -> None:
        """Takes the cheapest option, hoping for the best of the neighbours that are undecided."""
        costs, chosen = self._round.own[site], self.chosen
        if len(costs) > 1:
            for other, table in self._round.neighbours[site]:
                at = chosen[other]
                costs = costs + (table.least if at == _UNDECIDED else table.costs[:, at])
            chosen[site] = int(costs.argmin())

    def spread(self, seeds: Iterable[int], may_enter: Callable[[int], bool]) -> None:
        """Decides the seeds, and then breadth first the sites that they reach."""
        waiting = deque(seed for seed in seeds if seed not in self._reached)
        self._reached.update(waiting)
        while waiting:
            self.decide(site := waiting.popleft())
            for other, _ in self._round.neighbours[site]:
                if other not in self._reached and may_enter(other):
                    self._reached.add(other)
                    waiting.append(other)

    def finish(self) -> list[int]:
        for site in range(len(self.chosen)):
            self.spread([site], lambda _: True)
        # Then once more, now that all neighbours are known.
        for site in (*self._round.followers, *reversed(range(len(self.chosen)))):
            self.decide(site)
        return self.chosen


def _by_rounds(
    costs: Costs, settled: Settled, choose: Callable[[Round], list[int]]
) -> list[Strategy]:
    strategies = [site.form.unsplit for site in costs.sites]
    for axis in range(len(costs.mesh)):
        round_ = costs.round(strategies, (axis,), settled)
        strategies = round_.strategies(choose(round_))
    return strategies


def propagation(costs: Costs, settled: Settled, seeds: Sequence[int]) -> list[Strategy]:
    """Spreads from the seeds, both ways."""

    def choose(round_: Round) -> list[int]:
        choices = _Choices(round_)
        choices.spread(seeds, lambda _: True)
        return choices.finish()

    return _by_rounds(costs, settled, choose)


def heaviest_first(costs: Costs, settled: Settled) -> Callable[[Round], list[int]]:
    """Each product takes its cheapest cut, and the light ops around it follow."""
    sites = costs.sites
    products = [at for at, site in enumerate(sites) if site.form.is_product]
    products.sort(key=lambda at: (settled[at] is None, -sites[at].form.work * sites[at].repeats))
    is_light = [given is None for given in settled]
    for at in products:
        is_light[at] = False

    def choose(round_: Round) -> list[int]:
        choices = _Choices(round_)
        for product in products:
            choices.spread([product], is_light.__getitem__)
        return choices.finish()

    return choose


def recursive(costs: Costs, settled: Settled) -> list[Strategy]:
    return _by_rounds(costs, settled, heaviest_first(costs, settled))
