"""The passes, from traced `ms` IR to a plan for the runtime."""

from sporec_passes.pipeline import (
    PASSES,
    Compiled,
    Pass,
    assembly,
    compile_module,
    passes,
    set_integer,
)
from sporec_passes.remarks import Remark
from sporec_passes.target import Target

__all__ = [
    "PASSES",
    "Compiled",
    "Pass",
    "Remark",
    "Target",
    "assembly",
    "compile_module",
    "passes",
    "set_integer",
]
