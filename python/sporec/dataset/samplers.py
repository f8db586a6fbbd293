"""Samplers choose the rows of a source that can be indexed, and their order."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from typing import Any

import numpy as np

from sporec._advice import warn
from sporec.dataset._checks import at_least, runs_once
from sporec.dataset._epochs import Epoch
from sporec.ops._arguments import refuse
from sporec_dialects.tensors import Array

__all__ = [
    "DistributedSampler",
    "PKSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Shuffle",
    "SubsetRandomSampler",
    "SubsetSampler",
    "WeightedRandomSampler",
]

_Labels = Callable[[str], Array] | None  # gives a column's value for each row


class Shuffle(Enum):
    """FILES moves whole files, INFILE the rows within each, and the last three all rows."""

    FALSE, FILES, INFILE = "false", "files", "infile"
    GLOBAL, ADAPTIVE, PARTIAL = "global", "adaptive", "partial"


class Sampler:
    """A subclass defines `__iter__`, which may read `self.dataset_size`."""

    num_samples: int | None = None
    child_sampler: "Sampler | None" = None
    dataset_size = 0

    def __init__(self, num_samples: int | None = None) -> None:
        if num_samples is not None:
            self.num_samples = at_least(0, num_samples, "num_samples")

    def __iter__(self) -> Iterator[int]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def add_child(self, sampler: "Sampler") -> None:
        """This sampler then chooses among what the child chose."""
        self.child_sampler = sampler

    def get_child(self) -> "Sampler | None":
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        return self.num_samples

    def _order(self, size: int, epoch: Epoch) -> Array:
        self.dataset_size = size
        return np.fromiter(itertools.islice(self, self.num_samples or None), np.int64)

    def _among(self, size: int, epoch: Epoch, labels: _Labels) -> Array:
        child = self.child_sampler
        return np.arange(size) if child is None else child._indices(size, epoch, labels)

    def _indices(self, size: int, epoch: Epoch, labels: _Labels = None) -> Array:
        among = self._among(size, epoch, labels)
        order = self._order(len(among), epoch)[: self.num_samples or None]
        if (outside := order[(order < 0) | (order >= len(among))]).size:
            raise RuntimeError(f"the sampler chose row {outside[0]} of only {len(among)}")
        return among[order]


class SequentialSampler(Sampler):
    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = at_least(0, start_index or 0, "start_index")

    def _order(self, size: int, epoch: Epoch) -> Array:
        return np.arange(self.start_index, size)


class RandomSampler(Sampler):
    def __init__(self, replacement: bool = False, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.replacement = replacement

    def _order(self, size: int, epoch: Epoch) -> Array:
        return epoch.generator("sample").choice(size, size, self.replacement)


class DistributedSampler(Sampler):
    """Every `num_shards`-th row. The first rows come again, to make the shards equally long."""

    def __init__(
        self,
        num_shards: int,
        shard_id: int,
        shuffle: bool = True,
        num_samples: int | None = None,
        offset: int = -1,
    ) -> None:
        super().__init__(num_samples)
        refuse("DistributedSampler", offset=offset != -1)
        _check_shard(at_least(1, num_shards, "num_shards"), shard_id)
        self.num_shards, self.shard_id, self.shuffle = num_shards, shard_id, shuffle

    def _among(self, size: int, epoch: Epoch, labels: _Labels) -> Array:
        return super()._among(size, epoch.shared(), labels)

    def _order(self, size: int, epoch: Epoch) -> Array:
        random = epoch.shared().generator("shard")
        order = random.permutation(size) if self.shuffle else np.arange(size)
        return self._share(np.resize(order, size + -size % self.num_shards))

    def _share(self, order: Array) -> Array:
        return order[self.shard_id :: self.num_shards]


class SubsetSampler(Sampler):
    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = list(indices) if runs_once(indices) else indices

    def __iter__(self) -> Iterator[int]:
        return iter(self.indices)


class SubsetRandomSampler(SubsetSampler):
    def _order(self, size: int, epoch: Epoch) -> Array:
        return epoch.generator("sample").permutation(np.fromiter(self, np.int64))


class WeightedRandomSampler(Sampler):
    def __init__(
        self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True
    ) -> None:
        super().__init__(num_samples)
        self.weights, self.replacement = np.array(weights, float), replacement
        if (self.weights < 0).any() or not self.weights.any():
            raise ValueError("'weights' must not be negative, nor all zero")

    def _order(self, size: int, epoch: Epoch) -> Array:
        available = size if self.replacement else np.count_nonzero(self.weights)
        count, chances = min(self.num_samples or size, available), self.weights / self.weights.sum()
        return epoch.generator("sample").choice(len(chances), count, self.replacement, chances)


class PKSampler(Sampler):
    """`num_val` random rows of each class in turn. `shuffle` is of the order of the classes."""

    def __init__(
        self,
        num_val: int,
        num_class: None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        refuse("PKSampler", num_class=num_class is not None)
        self.num_val = at_least(1, num_val, "num_val")
        self.shuffle, self.class_column = shuffle, class_column

    def _indices(self, size: int, epoch: Epoch, labels: _Labels = None) -> Array:
        if labels is None:
            raise ValueError("PKSampler needs a source that has labels, such as an image folder")
        random = epoch.generator("sample")
        rows = random.permutation(self._among(size, epoch, labels))
        _, classes, counts = np.unique(
            labels(self.class_column)[rows], return_inverse=True, return_counts=True
        )
        firsts = counts.cumsum() - counts
        places = firsts[:, None] + np.arange(self.num_val) % counts[:, None]
        chosen = rows[classes.argsort(kind="stable")][places]
        if self.shuffle:
            random.shuffle(chosen)
        return chosen.ravel()[: self.num_samples or None]


class _Runs(DistributedSampler):
    """A shard is a run of rows."""

    def _share(self, order: Array) -> Array:
        return order.reshape(self.num_shards, -1)[self.shard_id]


class _ByFile(Sampler):
    def __init__(self, sizes: Sequence[int], shuffle: Shuffle) -> None:
        self._sizes, self._shuffle = sizes, shuffle

    def _order(self, size: int, epoch: Epoch) -> Array:
        random = epoch.generator("files")
        files = np.split(np.arange(size), np.cumsum(self._sizes[:-1], dtype=int))
        for shuffled in [files] if self._shuffle is Shuffle.FILES else files:
            random.shuffle(shuffled)
        return np.concatenate(files)


def _check_shard(num_shards: int | None, shard_id: int | None) -> None:
    if (num_shards is None) != (shard_id is None):
        raise ValueError("num_shards and shard_id must be given together")
    if num_shards is None:
        return
    if at_least(0, shard_id, "shard_id") >= at_least(1, num_shards, "num_shards"):
        raise ValueError(f"'shard_id' must be below num_shards={num_shards}, got {shard_id}")


def _chosen(
    num_samples: int | None,
    shuffle: Any,
    sampler: Sampler | Iterable[int] | None,
    num_shards: int | None,
    shard_id: int | None,
    file_sizes: Sequence[int] | None = None,
    in_runs: bool = False,
) -> Sampler:
    """The sampler that the arguments of a source describe. Rows are shuffled by default."""
    _check_shard(num_shards, shard_id)
    if isinstance(shuffle, str):
        raise TypeError(f"'shuffle' must be a bool or a Shuffle, got {shuffle!r}")
    chosen: Sampler = SequentialSampler(0, num_samples)
    if sampler is not None:
        if num_shards is not None:
            raise RuntimeError("a source takes either a sampler, or num_shards and shard_id")
        if shuffle not in (None, False, Shuffle.FALSE):
            warn("the sampler alone orders the rows, and 'shuffle' has no effect beside it")
        chosen.add_child(sampler if isinstance(sampler, Sampler) else SubsetSampler(sampler))
        return chosen
    is_by_file = shuffle in (Shuffle.FILES, Shuffle.INFILE)
    is_global = shuffle not in (False, Shuffle.FALSE) and not is_by_file
    if num_shards is not None and shard_id is not None:
        kind = _Runs if in_runs else DistributedSampler
        chosen = kind(num_shards, shard_id, is_global, num_samples)
    elif is_global:
        chosen = RandomSampler(False, num_samples)
    if is_by_file:
        if file_sizes is None:
            raise ValueError(f"this source cannot be shuffled by {shuffle}")
        chosen.add_child(_ByFile(file_sizes, shuffle))
    return chosen
