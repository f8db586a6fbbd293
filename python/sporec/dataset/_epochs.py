"""One pass over a pipeline, and the random numbers that belong to it."""

import zlib
from typing import NamedTuple

import numpy as np


class Epoch(NamedTuple):
    """Orders of rows are functions of this alone, so any pass can be made again."""

    seed: int
    path: tuple[int, ...]  # the pass's number, then its round in each `repeat` above

    @classmethod
    def start(cls, seed: int | None, number: int = 0) -> "Epoch":
        return cls(
            int(np.random.default_rng().integers(2**63)) if seed is None else seed, (number,)
        )

    def generator(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(purpose.encode()), self.seed, *self.path])
