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
from sporec_dialects.exclusion import interrupts_held
from sporec_dialects.mlir import ir
from sporec_passes import cache
from sporec_passes.structure import Structure
from sporec_passes.target import AnyTarget
from sporec_runtime import plan

# Each kernel is an object file of its own, so one symbol serves all, wherever they are launched.
_SYMBOL = "main_kernel"
_KEPT = 1024  # kernels in memory, of a few kilobytes each
_PATIENCE, _TURN = 2.0, 1e-4  # seconds
_T = TypeVar("_T")


class Lowering(Protocol):
    """The functions that each package in `targets` has."""

    def lower_kernel(self, function: Function, target: Any) -> None:
        """Builds it at the current insertion point."""

    def assembler(self, module: ir.Module, target: Any) -> Callable[[], list[plan.Kernel]]:
        """Does MLIR's part. What it returns does LLVM's, which may run in another thread."""


def package_of(target: AnyTarget) -> Any:
    with interrupts_held():  # half an import would have registered half of its ops
        return importlib.import_module(f"sporec_passes.targets.{target.kind}")


class _Key(NamedTuple):
    structure: Structure
    target: AnyTarget
    folder: Path


_known: OrderedDict[_Key, bytes] = OrderedDict()


def compile_kernels(kernels: list[Function], target: AnyTarget) -> list[plan.Kernel]:
    """LLVM, which needs no GIL, works on one kernel while the next is lowered.

    The caller has the compiler's lock. Ctrl-C takes effect between two kernels.
    """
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

    with interrupts_held() as allow_interrupt, _llvm_thread() as llvm:
        for count, (key, kernel) in enumerate(_with_progress(missing.items()), 1):
            allow_interrupt()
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
                allow_interrupt()
    return [pickle.loads(found[key]) for key in keys]


@contextlib.contextmanager
def _llvm_thread() -> Iterator[ThreadPoolExecutor]:
    """It needs the GIL after each of its many calls, and would wait 5 ms each time."""
    interval, thread = sys.getswitchinterval(), ThreadPoolExecutor(1)
    sys.setswitchinterval(min(interval, _TURN))
    try:
        yield thread
    finally:
        thread.shutdown(cancel_futures=True)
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
    _known[key] = data
    _known.move_to_end(key)
    if len(_known) > _KEPT:
        _known.popitem(last=False)
