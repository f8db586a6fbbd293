"""Loads and runs compiled programs. Imports nothing of the compiler."""

import importlib
from typing import TYPE_CHECKING

from sporec_runtime._machine import cache_sizes, host_architecture, host_features, thread_count
from sporec_runtime._model import load
from sporec_runtime._program import Program, launch_count
from sporec_runtime._spx import save

if TYPE_CHECKING:
    from sporec_runtime import gpu
else:

    def __getattr__(name: str) -> object:
        """`gpu` is imported on first use, which a CPU's model never makes."""
        if name != "gpu":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module("sporec_runtime.gpu")


__all__ = [
    "Program",
    "cache_sizes",
    "gpu",
    "host_architecture",
    "host_features",
    "launch_count",
    "load",
    "save",
    "thread_count",
]
