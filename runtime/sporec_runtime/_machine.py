"""This machine's CPU. The native module is imported on first use, since a card needs none."""

import functools
import importlib
import sys
from typing import Any

_NATIVE = "sporec_runtime._native"


@functools.cache
def native() -> Any:
    return importlib.import_module(_NATIVE)


def cache_sizes() -> tuple[int, int]:
    """The bytes of one core's L1 and L2 data caches, or 0 where the system does not say."""
    l1, l2 = native().cache_sizes()
    return l1, l2


def host_architecture() -> str:
    return str(native().host_architecture())


def host_features() -> frozenset[str]:
    """Of the CPU features that the compiler can target, those that work here, in LLVM's names."""
    return frozenset(native().host_features())


def thread_count() -> int:
    """How many threads share a kernel, the caller included."""
    return int(native().thread_count())


def launch_count() -> int:
    return native().launch_count() if _NATIVE in sys.modules else 0
