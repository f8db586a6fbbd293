"""Settings of all data pipelines."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

import sporec_runtime
from sporec import _lacking
from sporec.common import seed as _global
from sporec.dataset._checks import at_least
from sporec.ops._arguments import refuse

_DEFAULT_SEED = 5489  # what MindSpore reports while there is none


@dataclass(eq=False)
class _Seeding:
    """One call of either `set_seed`. What is random starts over when it meets a new one."""

    seed: int | None
    beside: np.random.Generator  # the global generator, which `sporec.set_seed` replaces
    counts: WeakKeyDictionary[object, int] = field(default_factory=WeakKeyDictionary)

    def next_for(self, owner: object) -> int:
        self.counts[owner] = self.counts.get(owner, 0) + 1
        return self.counts[owner]


class _Settings:
    seeding = _Seeding(_global.get_seed(), _global._generator())
    workers: int | None = None
    is_debugging = False
    prefetch_size = 16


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
    """Unless it is set, the runtime's number of threads, up to 8."""
    return _Settings.workers or min(sporec_runtime.thread_count(), 8)


def set_prefetch_size(size: int) -> None:
    _Settings.prefetch_size = at_least(1, size, "size")


def get_prefetch_size() -> int:
    return _Settings.prefetch_size


def set_debug_mode(debug_mode_flag: bool, debug_hook_list: None = None) -> None:
    """A pipeline then runs in the thread that iterates over it, and never ahead."""
    refuse("set_debug_mode", debug_hook_list=bool(debug_hook_list))
    _Settings.is_debugging = debug_mode_flag


def get_debug_mode() -> bool:
    return _Settings.is_debugging


def _remembered(default: Any) -> tuple[Callable[..., None], Callable[[], Any]]:
    """The setter and the getter of what steers only MindSpore's own machinery."""
    values = [default]

    def set_value(*given: Any, **named: Any) -> None:
        values[0] = [*given, *named.values(), default][0]

    return set_value, lambda: values[0]


set_auto_num_workers, get_auto_num_workers = _remembered(False)
set_auto_offload, get_auto_offload = _remembered(False)
set_autotune_interval, get_autotune_interval = _remembered(0)
set_callback_timeout, get_callback_timeout = _remembered(60)
set_enable_autotune, get_enable_autotune = _remembered(False)
set_enable_shared_mem, get_enable_shared_mem = _remembered(True)
set_enable_watchdog, get_enable_watchdog = _remembered(True)
set_fast_recovery, get_fast_recovery = _remembered(True)
set_monitor_sampling_interval, get_monitor_sampling_interval = _remembered(1000)
set_multiprocessing_timeout_interval, get_multiprocessing_timeout_interval = _remembered(300)
set_numa_enable, get_numa_enable = _remembered(False)

__getattr__ = _lacking.in_module(__name__)
