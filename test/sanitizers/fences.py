"""Runs one CPU kernel with each of its buffers, and its scratch, against inaccessible pages."""

import ctypes
import functools
import itertools
import mmap
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from runtime import plans
from sporec_runtime import Program
from sporec_runtime.plan import TensorSpec

_FENCE_BYTES = 1 << 28  # so that no stride leaps over it
# The other functions that a kernel calls are the C library's.
_RUNTIMES_FUNCTIONS = """sporec_arg_sort sporec_arg_sort_part __extendhfsf2 __extendhfdf2
    __truncsfhf2 __truncdfhf2 __truncsfbf2 __truncdfbf2""".split()

_WORD = ctypes.c_size_t
_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [_WORD] * 6
_libc.mprotect.argtypes = [_WORD] * 3
_libc.munmap.argtypes = [_WORD] * 2
_library_numbers = itertools.count()


class KernelFault(AssertionError):
    pass


class Memory(NamedTuple):
    name: str
    size: int
    contents: np.ndarray | None  # bytes, if the kernel may read what it has not written
    is_written: bool


class _Fenced:
    """Memory whose end, or else whose start, touches the fence."""

    def __init__(self, memory, fence_start, at_end):
        self.memory, self._fence_start = memory, fence_start
        first, pages = fence_start + _FENCE_BYTES, _whole_pages(memory.size)
        assert _libc.mprotect(first, pages, mmap.PROT_READ | mmap.PROT_WRITE) == 0
        self.address = first + (pages - memory.size) * at_end
        self.bytes = np.frombuffer((ctypes.c_char * memory.size).from_address(self.address), "u1")
        self.bytes[:] = 0xFF * at_end if memory.contents is None else memory.contents
        if not memory.is_written:
            assert _libc.mprotect(first, pages, mmap.PROT_READ) == 0

    def offence(self, address):
        """What a fault at that address means, if it is near."""
        name, size, offset = self.memory.name, self.memory.size, address - self.address
        if 0 <= offset < size:
            return f"writes to byte {offset} of {name}, which it may only read"
        is_near = 0 <= address - self._fence_start < 2 * _FENCE_BYTES + _whole_pages(size)
        return f"touches byte {offset} of {name}, which has {size}" if is_near else None


def _whole_pages(size):
    return size + -size % mmap.PAGESIZE


@contextmanager
def _fenced(memory, at_end):
    size = 2 * _FENCE_BYTES + _whole_pages(memory.size)
    start = _libc.mmap(0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    assert start != -1
    try:
        yield _Fenced(memory, start, at_end)
    finally:
        _libc.munmap(start, size)


def check(kernel, memories, table):
    """Raises KernelFault. `table` has a position in `memories` for each of the kernel's buffers.

    The two runs differ in the side of the fence, in what unwritten memory holds, and in the order
    of the items. None of that may change a bit.
    """
    first, second = (_written(kernel, memories, table, at_end) for at_end in (True, False))
    for name, data in first.items():
        if (differing := np.flatnonzero(data != second[name])).size:
            raise KernelFault(
                f"leaves byte {differing[0]} of {name} to unwritten memory or the order of items"
            )


def _written(kernel, memories, table, at_end):
    scratch = Memory("its scratch", kernel.scratch_bytes, None, True)
    with ExitStack() as stack:
        places = [stack.enter_context(_fenced(each, at_end)) for each in (*memories, scratch)]
        addresses = (_WORD * len(table))(*(places[at].address for at in table))
        function = _WORD(_linked(kernel)[kernel.symbol])
        arguments = function, addresses, _WORD(kernel.items), _WORD(places[-1].address)
        if not _catcher().run(*arguments, not at_end):
            address = _WORD.in_dll(_catcher(), "fault_address").value
            offences = filter(None, (place.offence(address) for place in places))
            raise KernelFault(next(offences, f"faults at {address:#x}, far from its buffers"))
        return {x.memory.name: x.bytes.copy() for x in places[:-1] if x.memory.is_written}


@functools.cache
def _catcher():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("catching.c"), Path(folder, "catching.so")
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.PyDLL(library)  # which keeps the GIL, so that calls take turns


@functools.lru_cache(maxsize=256)
def _linked(kernel):
    """The runtime gives a kernel its own scratch, so LLVM loads the same object file instead."""
    builder = llvm.JITLibraryBuilder().add_object_img(kernel.code).add_current_process()
    for name, address in _runtimes_functions()[0].items():
        builder.import_symbol(name, address)
    return builder.export_symbol(kernel.symbol).link(_jit(), f"kernel{next(_library_numbers)}")


@functools.cache
def _jit():
    return llvm.create_lljit_compiler()


@functools.cache
def _runtimes_functions():
    """Their addresses, which a kernel tells, and the program that they last as long as."""
    stores = "\n".join(
        f"%at{i} = getelementptr ptr, ptr %b0, i64 {i}\nstore ptr @{name}, ptr %at{i}"
        for i, name in enumerate(_RUNTIMES_FUNCTIONS)
    )
    declared = "\n".join(f"declare void @{name}()" for name in _RUNTIMES_FUNCTIONS)
    program = Program(
        plans.plan(
            kernels=(plans.kernel(plans.kernel_text(stores, 1, declared), 1),),
            results=(TensorSpec((len(_RUNTIMES_FUNCTIONS),), "uint64"),),
            tasks=(plans.launch(0, plans.result(0)),),
        )
    )
    return dict(zip(_RUNTIMES_FUNCTIONS, program.run([])[0].tolist(), strict=True)), program
