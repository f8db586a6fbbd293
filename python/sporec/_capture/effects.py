"""Library calls that do more than give a result, and that a graph therefore cannot repeat."""

import io
import sys
from collections.abc import Iterator
from typing import Any

from sporec._capture.record import Record

_RANDOM = frozenset({"numpy.random", "random"})
_ACTING = frozenset(
    {"io", "logging", "os", "pathlib", "posix", "shutil", "sitebuiltins", "subprocess", "warnings"}
)
_ONLY_LOOKING = frozenset({"fspath", "getenv", "getpid", "cpu_count", "getLogger", "StringIO"})


def note(record: Record, function: Any, receiver: object, args: Any) -> None:
    """Comes before a call to code that is not rewritten."""
    name = getattr(function, "__name__", type(function).__name__)
    subject = args[0] if function is next and args else receiver
    advances = function is next or name in ("__next__", "send", "throw")
    if advances and isinstance(subject, Iterator) and record.is_outside(subject):
        record.on_advance(record.name_of(subject))
    module = getattr(function, "__module__", None) or type(receiver).__module__
    module = "numpy.random" if module.startswith("numpy.random") else module.lstrip("_")
    is_volatile = module in _RANDOM or (module == "time" and name != "sleep")
    if is_volatile and not isinstance(function, type):
        record.note_volatile(f"{module}.{name}")
        if module in _RANDOM:
            record.on_write("a random generator")
    acts = module.partition(".")[0] in _ACTING and name not in _ONLY_LOOKING
    if acts or function is sys.exit or _is_stream(receiver):
        record.on_write(f"the target of {module}.{name}()")


def _is_stream(obj: object) -> bool:
    return obj is not None and (
        isinstance(obj, io.IOBase) or obj is sys.stdout or obj is sys.stderr
    )
