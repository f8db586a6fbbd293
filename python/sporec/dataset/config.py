"""Settings of all data pipelines."""

import random
from dataclasses import dataclass

import numpy as np

from sporec.common import seed as _global
from sporec.dataset._checks import at_least

_DEFAULT_SEED = 5489  # what MindSpore reports while there is none


@dataclass(eq=False)
class _Seeding:
    """One call of either `set_seed`. What is random starts over when it meets a new one."""

    seed: int | None
    beside: np.random.Generator  # the global generator, which `sporec.set_seed` replaces


class _Settings:
    seeding = _Seeding(_global.get_seed(), _global._generator())
    workers = 1
    prefetch_size = 16
    shared_memory = True


def _seeding() -> _Seeding:
    if _Settings.seeding.beside is not _global._generator():
        _Settings.seeding = _Seeding(_global.get_seed(), _global._generator())
    return _Settings.seeding


def set_seed(seed: int) -> None:
    """Makes pipelines repeatable. As in MindSpore, it seeds `random` and `numpy.random` too."""
    _Settings.seeding = _Seeding(at_least(0, seed, "seed"), _global._generator())
    random.seed(seed)
    np.random.seed(seed)


def get_seed() -> int:
    seed = _seeding().seed
    return _DEFAULT_SEED if seed is None else seed


def set_num_parallel_workers(num: int) -> None:
    _Settings.workers = at_least(1, num, "num")


def get_num_parallel_workers() -> int:
    return _Settings.workers


def set_prefetch_size(size: int) -> None:
    _Settings.prefetch_size = at_least(1, size, "size")


def get_prefetch_size() -> int:
    return _Settings.prefetch_size


def set_enable_shared_mem(enable: bool) -> None:
    _Settings.shared_memory = enable


def get_enable_shared_mem() -> bool:
    return _Settings.shared_memory
