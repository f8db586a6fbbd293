"""Has one of the runtime's libraries commit a fault, which a sanitizer must report.

A kernel hands the runtime's sort memory that does not fit it. Usage: planted.py FAULT LIBRARY
"""

import ctypes
import importlib
import sys
import tempfile
from pathlib import Path

import sporec_runtime
from runtime.plans import kernel, launch, plan

_LIBC = ctypes.CDLL(None)
_LIBC.calloc.restype = ctypes.c_size_t
# The sort of one key needs 40 bytes. Each fault has its bytes, their offset, and its threads.
_FAULTS = {"overrun": (8, 0, 1), "misalignment": (48, 1, 1), "race": (40, 0, 2)}


def _faulty_kernel(fault):
    size, offset, threads = _FAULTS[fault]
    arrivals, words = _LIBC.calloc(1, 8), _LIBC.calloc(1, size) + offset
    text = f"""
    declare void @sporec_arg_sort(ptr, i64, i64)
    define void @kernel() {{
      atomicrmw add ptr inttoptr (i64 {arrivals} to ptr), i64 1 seq_cst
      br label %wait
    wait:
      %arrived = load atomic i64, ptr inttoptr (i64 {arrivals} to ptr) seq_cst, align 8
      %all = icmp eq i64 %arrived, {threads}
      br i1 %all, label %sort, label %wait
    sort:
      call void @sporec_arg_sort(ptr inttoptr (i64 {words} to ptr), i64 1, i64 1)
      ret void
    }}"""
    return kernel(text, threads)


def _native(faulty):
    print(importlib.import_module("sporec_runtime._native").__file__, flush=True)
    sporec_runtime.Program(plan(kernels=(faulty,), tasks=(launch(0),))).run([])


def _native_simulator(faulty):
    module = importlib.import_module("sporec_runtime._native_simulator")
    print(module.__file__, flush=True)
    module.Kernel(faulty.symbol, faulty.code, 1, 1, 0, [], []).run([], False)


def _c_library(faulty):
    print(path := Path(sporec_runtime.__file__).parent / "lib" / "libsporec.so", flush=True)
    library, model, none = ctypes.CDLL(path), ctypes.c_void_p(), ctypes.c_size_t(0)
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "model.spx")
        sporec_runtime.save(saved, plan(kernels=(faulty,), tasks=(launch(0),)), {}, None)
        assert library.sporec_load(bytes(saved), ctypes.byref(model)) == 0
    library.sporec_run(model, None, none, None, none)


if __name__ == "__main__":
    fault, library = sys.argv[1:]
    runners = {"_native": _native, "_native_simulator": _native_simulator, "sporec": _c_library}
    runners[library](_faulty_kernel(fault))
