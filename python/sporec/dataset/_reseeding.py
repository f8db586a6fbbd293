"""A forked worker has copies of its parent's generators, which would all draw the same."""

import copy
import gc
import random
from typing import Any

import numpy as np

from sporec.common.generator import default_generator

_KINDS = {np.random.Generator, np.random.RandomState, random.Random}


class Reseeder:
    """Finds the generators before the fork, where looking copies no memory."""

    def __init__(self) -> None:
        self._generators = [(x, _fingerprint(x)) for x in gc.get_objects() if type(x) in _KINDS]

    def reseed(self, key: tuple[int, ...]) -> None:
        for generator, fingerprint in self._generators:
            seed = np.random.SeedSequence([fingerprint, *key])
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(seed).state
            elif isinstance(generator, np.random.RandomState):
                generator.seed(seed.generate_state(4))
            else:
                generator.seed(seed.generate_state(4).tobytes())
        # The global ones must owe nothing to what the reader has drawn from them meanwhile.
        words = np.random.SeedSequence(key).generate_state(9)
        np.random.seed(words[:4])
        random.seed(words[4:8].tobytes())
        default_generator.manual_seed(int(words[8]))


def _fingerprint(generator: Any) -> int:
    """So that those which differ still do."""
    return int(copy.deepcopy(generator).random() * 2**53)
