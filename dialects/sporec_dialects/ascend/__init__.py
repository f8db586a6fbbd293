"""The `ascend` dialect: tensor ops in the device's formats, and the tasks of a list."""

import functools
import types
from typing import Any

from sporec_dialects.ascend import cube, formats, tasks
from sporec_dialects.ascend.task_text import declare_tasks
from sporec_dialects.dialect import declare, names_in, quick_to_load
from sporec_dialects.mlir import ext, ir
from sporec_dialects.op import REGISTRY

__all__ = ["cube", "formats", "load", "tasks"]


@functools.cache
def _dialect() -> Any:
    dialect: Any = types.new_class("Ascend", (ext.Dialect,), {"name": "ascend"})
    for name in names_in("ascend"):
        declare(dialect, REGISTRY[name])
    declare_tasks(dialect)
    return quick_to_load(dialect)


def load() -> None:
    """Into the current context, unless it is there, with upstream's dialects for its kernels."""
    if not (context := ir.Context.current).is_registered_operation(formats.TransData.name):
        for name in ("bufferization", "linalg"):
            context.get_dialect_descriptor(name)
        _dialect().load()
