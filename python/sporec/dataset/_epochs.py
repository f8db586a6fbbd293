"""Where the random numbers of a pipeline come from."""

import secrets
import zlib
from typing import NamedTuple

import numpy as np

from sporec.dataset import config


class Epoch(NamedTuple):
    """Orders of rows are functions of this alone, so any pass can be made again."""

    seed: int
    path: tuple[int, ...]  # the pass's number, then its round in each `repeat` above

    @classmethod
    def start(cls, number: int = 0) -> "Epoch":
        seed = config._seeding().seed
        return cls(secrets.randbits(63) if seed is None else seed, (number,))

    def shared(self) -> "Epoch":
        """For what the shards of all processes must agree on, even without a seed."""
        return self._replace(seed=config.get_seed())

    def generator(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(purpose.encode()), self.seed, *self.path])


class Random:
    """A transform with random numbers of its own.

    Under one seed, two of a class draw the same, so that an image and its mask can be kept in step.
    """

    _seeding: config._Seeding | None = None

    @property
    def _random(self) -> np.random.Generator:
        if self._seeding is not (seeding := config._seeding()):
            self._seeding = seeding
            self._generator = Epoch.start().generator(type(self).__name__)
        return self._generator
