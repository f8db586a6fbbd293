"""Loads and runs compiled programs. Imports nothing of the compiler."""

from sporec_runtime import gpu
from sporec_runtime._machine import cache_sizes, host_architecture, host_features, thread_count
from sporec_runtime._model import load
from sporec_runtime._program import Program, launch_count
from sporec_runtime._spx import save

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
