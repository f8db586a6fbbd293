"""One pass over a dataset."""

from __future__ import annotations

import secrets
import threading
import zlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sporec.dataset import config

if TYPE_CHECKING:
    from sporec.dataset._profile import Profile


class Reading:
    """Stands for an iterator, in all of its epochs."""

    def __init__(self) -> None:
        self.is_waiting = threading.Event()  # its thread does nothing until the next row


class Epoch(NamedTuple):
    """Orders of rows are functions of the seed and the path, so any pass can be made again."""

    seed: int
    shared_seed: int  # the same in all processes, even if none is set
    path: tuple[int, ...]  # the pass's number, then its round in each `repeat` above
    outer: tuple[int, ...] = ()  # the paths of the splits above, which each ask for one order
    skipped: int = 0  # how many of the stage's first rows are not wanted
    reading: Reading | None = None  # without one, all is done in the caller's thread
    profile: Profile | None = None

    @classmethod
    def start(cls, number: int = 0) -> Epoch:
        seed = config._seeding().seed
        return cls(secrets.randbits(63) if seed is None else seed, config.get_seed(), (number,))

    def shared(self) -> Epoch:
        """For what the shards of all processes must agree on, even without a seed."""
        return self._replace(seed=self.shared_seed)

    def ordered_as(self, other: Epoch) -> Epoch:
        return self._replace(
            seed=other.seed,
            shared_seed=other.shared_seed,
            path=other.path,
            outer=self.outer + self.path,
        )

    def generator(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(purpose.encode()), self.seed, *self.path])
