"""Machine code by the structure of a fused kernel, so that a known one is not lowered again."""

import contextlib
import importlib
import pickle
import sys
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from sporec_dialects import Function
from sporec_dialects.mlir import ir
from sporec_passes import cache
from sporec_passes.structure import Structure
from sporec_passes.target import AnyTarget
from sporec_runtime import plan

# Each kernel is an object file of its own, so one symbol serves all, wherever they are launched.
_SYMBOL = "main_kernel"
_KEPT = 8192  # kernels in memory, of a few kilobytes each
_PATIENCE, _TURN = 2.0, 1e-4  # seconds
_T = TypeVar("_T")


class Lowering(Protocol):
    """The functions that each package in `targets` has."""

    def lower_kernel(self, function: Function, target: Any) -> None:
        """Builds it at the current insertion point."""

    def assembler(self, module: ir.Module, target: Any) -> Callable[[], list[plan.Kernel]]:
        """Does MLIR's part. What it returns does LLVM's, which may run in another thread."""


def package_of(target: AnyTarget) -> Any:
    return importlib.import_module(f"sporec_passes.targets.{target.kind}")


class _Key(NamedTuple):
    structure: Structure
    target: AnyTarget
    folder: Path


_known: OrderedDict[_Key, bytes] = OrderedDict()
_lock = threading.Lock()


def compile_kernels(kernels: list[Function], target: AnyTarget) -> list[plan.Kernel]:
    """LLVM, which needs no GIL, works on one kernel while the next is lowered."""
    backend: Lowering = package_of(target)
    keys = [_Key(Structure.of(kernel), target, cache.folder()) for kernel in kernels]
    found = {key: data for key in keys if (data := _find(key))}
    missing = {key: kernel for key, kernel in zip(keys, kernels, strict=True) if key not in found}
    pending: deque[tuple[_Key, Future[list[plan.Kernel]]]] = deque()

    def finish(key: _Key, built: Sequence[plan.Kernel]) -> None:
        (kernel,) = built
        found[key] = pickle.dumps(kernel)
        _remember(key, found[key])
        if _is_ours(key):
            cache.keep(f"{key.target} {key.structure}", found[key])

    with _quick_turns(), ThreadPoolExecutor(1) as llvm:
        for count, (key, kernel) in enumerate(_with_progress(missing.items()), 1):
            last = kernel.results[0].node
            with last.location if last else ir.Location.current:
                module = ir.Module.create()
                with ir.InsertionPoint(module.body):
                    backend.lower_kernel(key.structure.function(_SYMBOL), target)
                assemble = backend.assembler(module, target)
            if count == len(missing) == 1 or not threading.main_thread().is_alive():
                finish(key, assemble())  # no thread can start once the interpreter is ending
            else:
                pending.append((key, llvm.submit(assemble)))
            while pending and (count == len(missing) or pending[0][1].done()):
                finish(pending[0][0], pending.popleft()[1].result())
    return [pickle.loads(found[key]) for key in keys]


@contextlib.contextmanager
def _quick_turns() -> Iterator[None]:
    """LLVM's thread needs the GIL after each of its many calls, and would wait 5 ms each time."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(min(interval, _TURN))
    try:
        yield
    finally:
        if interval > _TURN:  # otherwise another compile will restore it
            sys.setswitchinterval(interval)


def _with_progress(items: Collection[_T]) -> Iterator[_T]:
    """After a while, a terminal shows a bar."""
    remaining, start = iter(items), time.monotonic()
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() - start > _PATIENCE:
            from tqdm import tqdm  # which takes longer to import than most compiles last

            options = {"unit": "kernel", "leave": False, "disable": None}
            yield from tqdm(remaining, "sporec compiles", len(items), initial=done, **options)


def _is_ours(key: _Key) -> bool:
    return all(cache.covers(type(op)) for op, _, _ in key.structure.nodes)


def _find(key: _Key) -> bytes | None:
    data = _known.get(key) or (
        cache.find(f"{key.target} {key.structure}") if _is_ours(key) else None
    )
    if data:
        _remember(key, data)
    return data


def _remember(key: _Key, data: bytes) -> None:
    with _lock:
        _known[key] = data
        _known.move_to_end(key)
        if len(_known) > _KEPT:
            _known.popitem(last=False)
