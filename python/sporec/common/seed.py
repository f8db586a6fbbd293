"""The global random seed."""

import numpy as np

__all__ = ["get_seed", "set_seed"]


class _Source:
    def __init__(self) -> None:
        self.seed: int | None = None
        self.generator = np.random.default_rng()


_source = _Source()


def set_seed(seed: int) -> None:
    """Makes initializers repeatable. As in MindSpore, it seeds `numpy.random` too."""
    if not isinstance(seed, int) or isinstance(seed, bool):
        raise TypeError(f"the seed must be an int, got {seed!r}")
    if seed < 0:
        raise ValueError(f"the seed must be at least 0, got {seed}")
    np.random.seed(seed)
    _source.seed, _source.generator = seed, np.random.default_rng(seed)


def get_seed() -> int | None:
    return _source.seed


def _generator() -> np.random.Generator:
    return _source.generator
