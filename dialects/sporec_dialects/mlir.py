"""The only module that imports the MLIR bindings, so that another build is a one-file change.

They come from the torch-mlir wheel, the one build of upstream's bindings that pip can install.
Nothing of its Torch dialect is used.
"""

import sys
import types

from torch_mlir import ir, rewrite
from torch_mlir.dialects import arith, ext, func, gpu, llvm, math, memref, nvgpu, nvvm, scf, vector
from torch_mlir.passmanager import PassManager

# The bindings look for a dialect's module each time they meet one of its ops, until they find it.
sys.modules.setdefault("torch_mlir.dialects.ms", types.ModuleType("torch_mlir.dialects.ms"))

__all__ = [
    "PassManager",
    "arith",
    "ext",
    "func",
    "gpu",
    "ir",
    "llvm",
    "math",
    "memref",
    "nvgpu",
    "nvvm",
    "rewrite",
    "scf",
    "vector",
]
