"""Where random transforms get their numbers.

In a pipeline those depend on a row's position, and not on which worker takes it, or when.
"""

from __future__ import annotations

import hashlib
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from sporec.dataset import config
from sporec.dataset._epochs import Epoch, Reading

Key = tuple[int, ...]


class _Current(threading.local):
    row: tuple[Draws, Key, dict[Random, np.random.Generator]] | None = None


_current = _Current()


class Random:
    """A transform with random numbers of its own.

    Under one seed, two of a class draw the same, so that an image and its mask can be kept in step.
    """

    _seeding: config._Seeding | None = None

    @property
    def _random(self) -> np.random.Generator:
        if _current.row:
            draws, key, generators = _current.row
            if self not in generators:
                generators[self] = draws.generator(self, key)
            return generators[self]
        if self._seeding is not (seeding := config._seeding()):
            self._seeding = seeding
            self._generator = Epoch.start().generator(type(self).__name__)
        return self._generator


class _Hashed(np.random.bit_generator.ISeedSequence):
    """Quicker than numpy's SeedSequence, which matters for a generator of one row."""

    def __init__(self, *numbers: int) -> None:
        self._digest = hashlib.blake2b(repr([*map(int, numbers)]).encode()).digest()

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.frombuffer(self._digest, dtype, n_words)


class Draws:
    """Those of one stage. They differ for each of its passes, and for each stage of a transform."""

    def __init__(self, transforms: Iterable[Any] = ()) -> None:
        self._uses: WeakKeyDictionary[Random, int] = WeakKeyDictionary()
        self._readings: WeakKeyDictionary[Reading, tuple[int, Counter[Key]]] = WeakKeyDictionary()
        self._lock = threading.Lock()
        for transform in transforms:  # before workers could race to be first
            if isinstance(transform, Random):
                self._use_of(transform)

    def key_of(self, epoch: Epoch) -> Key:
        place = *epoch.outer, *epoch.path
        if not (reading := epoch.reading):
            return epoch.seed, 0, 0, *place
        if reading not in self._readings:
            self._readings[reading] = config._seeding().next_for(self), Counter()
        number, passes = self._readings[reading]
        passes[place] += 1  # a dataset may be zipped or joined with itself
        return epoch.seed, number, passes[place], *place

    def __deepcopy__(self, memo: object) -> Draws:
        return self

    def run(self, work: Callable[[Any], Any], item: Any, key: Key) -> Any:
        outer, _current.row = _current.row, (self, key, {})
        try:
            return work(item)
        finally:
            _current.row = outer

    def generator(self, transform: Random, key: Key) -> np.random.Generator:
        is_seeded = config._seeding().seed is not None
        kind = zlib.crc32(type(transform).__name__.encode()) if is_seeded else id(transform)
        seed: Any = _Hashed(kind, self._use_of(transform), *key)  # which numpy's stubs omit
        return np.random.Generator(np.random.PCG64(seed))

    def _use_of(self, transform: Random) -> int:
        with self._lock:
            if transform not in self._uses:
                self._uses[transform] = config._seeding().next_for(transform)
            return self._uses[transform]
