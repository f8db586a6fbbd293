"""Loads and runs compiled programs. Imports nothing of the compiler."""

from sporec_runtime._model import load
from sporec_runtime._native import cache_sizes, host_architecture, launch_count, thread_count
from sporec_runtime._program import Program, host_features
from sporec_runtime._spx import save

__all__ = [
    "Program",
    "cache_sizes",
    "host_architecture",
    "host_features",
    "launch_count",
    "load",
    "save",
    "thread_count",
]
