"""The global random seed."""

import numpy as np

from sporec.common.generator import Generator, default_generator, key_of

__all__ = ["get_seed", "set_seed"]


class _Source:
    def __init__(self) -> None:
        self.seed: int | None = None
        self.generator = np.random.default_rng()
        self.streams: dict[int, Generator] = {}


_source = _Source()


def set_seed(seed: int) -> None:
    """Makes initializers and random ops repeatable. As in MindSpore, it seeds `numpy.random`."""
    if not isinstance(seed, int) or isinstance(seed, bool):
        raise TypeError(f"the seed must be an int, got {seed!r}")
    if not 0 <= seed < 2**32:
        raise ValueError(f"the seed must be in [0, 2**32), got {seed}")
    default_generator.manual_seed(seed)
    for own, stream in _source.streams.items():
        stream._restart(own, key_of(seed, own))
    np.random.seed(seed)
    _source.seed, _source.generator = seed, np.random.default_rng(seed)


def get_seed() -> int | None:
    return _source.seed


def _generator() -> np.random.Generator:
    """That of the initializers."""
    return _source.generator


def _stream(seed: int) -> Generator:
    """That of the functions which are given this seed."""
    if seed not in _source.streams:
        _source.streams[seed] = Generator(_source.seed or 0, seed)
    return _source.streams[seed]
