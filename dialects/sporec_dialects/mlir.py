"""The only module that imports the MLIR bindings, so that another build is a one-file change.

They come from the torch-mlir wheel, the one build of upstream's bindings that pip can install.
Nothing of its Torch dialect is used.
"""

import ctypes
import importlib
import sys
import types
from pathlib import Path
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
    "llvm_text",
    "math",
    "memref",
    "rewrite",
    "scf",
    "vector",
]


def _c_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, _library))


_library = ctypes.PyDLL(str(Path(ir.__file__).parent / "_mlir_libs/libTorchMLIRAggregateCAPI.so"))
_translated = _c_function("mlirTranslateModuleToLLVMIRToString", ctypes.c_void_p, ctypes.c_void_p)
_free_text = _c_function("LLVMDisposeMessage", None, ctypes.c_void_p)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def llvm_text(module: ir.Operation) -> str:
    """LLVM IR, through the C API: the bindings' own function never frees its text."""
    text = _translated(_pointer_in(module._CAPIPtr, b"torch_mlir.ir.Operation._CAPIPtr"))
    try:
        return ctypes.string_at(text).decode()
    finally:
        _free_text(text)


def __getattr__(name: str) -> Any:
    """The devices' dialects would add a tenth to the start of every program."""
    if name not in ("gpu", "nvgpu", "nvvm", "bufferization", "linalg", "tensor"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"torch_mlir.dialects.{name}")
