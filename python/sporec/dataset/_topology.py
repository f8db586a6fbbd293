"""A graph's nodes and edges as arrays, and who is whose neighbour.

Both go by their positions here, not their ids. The position -1 is no node, and has the id -1.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sporec_dialects.tensors import Array


class Items:
    """The nodes, or the edges. A feature has a row for each of them."""

    def __init__(self, noun: str, ids: Any, types: Any, features: Mapping[Any, Any]) -> None:
        self._noun, self._features = noun, {}
        self.ids = np.append(np.asarray(ids, np.int32), np.int32(-1))
        self._by_id = self.ids.argsort()
        self._sorted = self.ids[self._by_id]
        if (repeated := self._sorted[1:][np.diff(self._sorted) == 0]).size:
            raise ValueError(f"{noun} {repeated[0]} is repeated, or is the id of none")
        if np.shape(types) != (len(self),):
            raise ValueError(f"{len(self)} {noun}s need as many types, got shape {np.shape(types)}")
        names, self.codes = np.unique(types, return_inverse=True)
        self.types = names.tolist()
        for name, values in features.items():
            if (values := np.asarray(values)).shape[:1] != (len(self),):
                raise ValueError(f"{name!r} needs a row for each of {len(self)} {noun}s")
            self._features[name] = np.concatenate([values, np.zeros_like(values[:1])])

    def __len__(self) -> int:
        return len(self.ids) - 1

    def code(self, kind: Any) -> int:
        if kind not in self.types:
            raise ValueError(f"there is no {self._noun} of type {kind!r}, only of {self.types}")
        return self.types.index(kind)

    def of_type(self, kind: Any) -> Array:
        return np.flatnonzero(self.codes == self.code(kind))

    def positions(self, ids: Any) -> Array:
        if (wanted := np.asarray(ids)).size and wanted.dtype.kind not in "iu":
            raise TypeError(f"the ids of {self._noun}s must be integers, got {ids!r:.40}")
        found = self._by_id[self._sorted.searchsorted(wanted).clip(max=len(self))]
        if (unknown := wanted[self.ids[found] != wanted]).size:
            raise ValueError(f"there is no {self._noun} {unknown[0]}")
        return np.where(found == len(self), -1, found)

    def features(self, ids: Any, names: Sequence[Any]) -> list[Array]:
        places = self.positions(ids)
        return [values[places].squeeze() for values in chosen_features(self._features, names)]

    def info(self) -> dict[str, Any]:
        return {
            f"{self._noun}_type": list(self.types),
            f"{self._noun}_num": dict(
                zip(self.types, np.bincount(self.codes).tolist(), strict=True)
            ),
            f"{self._noun}_feature_type": sorted(self._features),
        }


def chosen_features(features: Mapping[Any, Array], names: Sequence[Any]) -> list[Array]:
    for name in names:
        if name not in features:
            raise ValueError(f"there is no feature {name!r} among {sorted(features)}")
    return [features[name] for name in names]


class Adjacency:
    """The edges, sorted by their source and then by the type of their target."""

    def __init__(self, nodes: Items, ends: Array, weights: Array) -> None:
        """`ends` has the positions of each edge's source and target."""
        if (ends < 0).any():
            raise ValueError("an edge cannot end at node -1")
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("the weights of edges must be finite, and not negative")
        self._nodes, self.ends = nodes, ends
        sources, targets = ends.T
        groups = sources * len(nodes.types) + nodes.codes[targets]
        order = groups.argsort(kind="stable")
        self._groups, self._weights = groups[order], weights[order]
        self._targets = np.append(targets[order], -1)
        pairs = self._pair(sources, targets)
        by_pair = pairs.argsort(kind="stable")
        self._pairs, self._by_pair = np.append(pairs[by_pair], -1), np.append(by_pair, -1)

    def _pair(self, sources: Array, targets: Array) -> Array:
        return sources * (len(self._nodes) + 1) + targets

    def edges(self, sources: Array, targets: Array) -> Array:
        """The first edge from each source to its target, or -1."""
        pairs = self._pair(sources, targets)
        found = self._pairs[:-1].searchsorted(pairs)
        return np.where(self._pairs[found] == pairs, self._by_pair[found], -1)

    def neighbours(self, nodes: Array, kind: Any) -> "Neighbours":
        groups = nodes * len(self._nodes.types) + self._nodes.code(kind)
        starts = self._groups.searchsorted(groups)
        counts = self._groups.searchsorted(groups, "right") - starts
        firsts = counts.cumsum() - counts
        slots = np.arange(counts.sum()) + np.repeat(starts - firsts, counts)
        return Neighbours(self._targets[slots], self._weights[slots], firsts, counts)


class Neighbours:
    """A list for each of some nodes, laid end to end. Node `owners[i]` has `targets[i]`."""

    def __init__(self, targets: Array, weights: Array, firsts: Array, counts: Array) -> None:
        self.targets, self.weights, self.firsts, self.counts = targets, weights, firsts, counts
        self.owners = np.repeat(np.arange(len(counts)), counts)

    def table(self) -> Array:
        """A row for each node, padded with -1."""
        table = np.full((len(self.counts), self.counts.max(initial=0)), -1)
        table[np.arange(table.shape[1]) < self.counts[:, None]] = self.targets
        return table

    def evenly(self, count: int, random: np.random.Generator) -> Array:
        """None comes a second time before all have come."""
        shuffled = self.targets[np.lexsort((random.random(len(self.targets)), self.owners))]
        places = self.firsts[:, None] + np.arange(count) % self.counts.clip(1)[:, None]
        return np.append(shuffled, -1)[np.where(self.counts[:, None] > 0, places, -1)]

    def by_weight(self, weights: Array, count: int, random: np.random.Generator) -> Array:
        totals = np.bincount(self.owners, weights, len(self.counts))
        # Each node's chances add up to one, so that a light node is not lost beside a heavy one.
        chances = weights / np.where(totals > 0, totals, 1)[self.owners]
        bounds = np.append(0, chances.cumsum())
        low, high = bounds[self.firsts, None], bounds[self.firsts + self.counts, None]
        draws = np.minimum(random.uniform(low, high, (len(low), count)), np.nextafter(high, 0))
        places = bounds.searchsorted(draws, "right") - 1
        return np.append(self.targets, -1)[np.where(totals[:, None] > 0, places, -1)]
