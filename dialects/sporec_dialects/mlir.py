"""The only module that imports the MLIR bindings, so that another build is a one-file change.

They come from the torch-mlir wheel, the one build of upstream's bindings that pip can install.
Nothing of its Torch dialect is used.
"""

import importlib
import sys
import types
from typing import Any

from torch_mlir import ir, rewrite
from torch_mlir.dialects import arith, ext, func, llvm, math, memref, scf, vector
from torch_mlir.passmanager import PassManager

# The bindings look for a dialect's module each time they meet one of its ops, until they find it.
for _name in ("torch_mlir.dialects.ms", "torch_mlir.dialects.ascend"):
    sys.modules.setdefault(_name, types.ModuleType(_name))

__all__ = [
    "PassManager",
    "arith",
    "ext",
    "func",
    "ir",
    "llvm",
    "math",
    "memref",
    "rewrite",
    "scf",
    "vector",
]


def __getattr__(name: str) -> Any:
    """The devices' dialects would add a tenth to the start of every program."""
    if name not in ("gpu", "nvgpu", "nvvm", "bufferization", "linalg", "tensor"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"torch_mlir.dialects.{name}")
